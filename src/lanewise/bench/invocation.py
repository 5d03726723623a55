"""Lanewise's side of a row: an operator and its arguments."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

import lanewise as lw
from lanewise.bench.calls import Call, Way


class Operator(Protocol):
    """What the benchmark needs of an operator, built in or a user's own."""

    def __call__(self, *args: Any, **kwargs: Any) -> object: ...

    def configure(self, *args: Any, **kwargs: Any) -> Any: ...


@dataclass(frozen=True)
class Invocation:
    """`operator(*operands, **named_operands, **options)`, with a place for its results.

    Operands go to `configure` and to `run`, options to `configure` alone. The plain call gets no
    `out`, so the options must imply the result's type.
    """

    operator: Operator
    operands: tuple[object, ...]
    out: object
    named_operands: Mapping[str, object] = field(default_factory=dict)
    options: Mapping[str, object] = field(default_factory=dict)

    def configured(self) -> Way:
        """Configure now, and time `run` into `out`."""
        configured = self.operator.configure(
            *self.operands, **self.named_operands, **self.options, out=self.out
        )
        run = Call(configured.run, *self.operands, **self.named_operands, out=self.out)
        return Way(run, name="configured", read=lambda _: self.out)

    def called(self) -> Way:
        """Time the plain call, which allocates its results."""
        call = Call(self.operator, *self.operands, **self.named_operands, **self.options)
        return Way(call, name="called")

    @property
    def results(self) -> list[NDArray[Any]]:
        return _arrays(self.out if isinstance(self.out, tuple) else [self.out])

    @property
    def bytes_read(self) -> int:
        operands = _arrays([*self.operands, *self.named_operands.values()])
        return sum(array.nbytes for array in operands)

    @property
    def bytes_written(self) -> int:
        return sum(array.nbytes for array in self.results)


def stored(tensor: object) -> object:
    """The integers behind a quantized tensor; anything else as it is."""
    return tensor.values if isinstance(tensor, lw.Quantized) else tensor


def _arrays(arguments: Iterable[object]) -> list[NDArray[Any]]:
    return [array for array in map(stored, arguments) if isinstance(array, np.ndarray)]
