"""Lanewise's side of a row: an operator and its arguments."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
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
    `out`, so the options must imply the result's type. `constants` are named operands that
    `configure` keeps, so that `run` does not take them; the plain call does.
    """

    operator: Operator
    operands: tuple[object, ...]
    out: object
    named_operands: Mapping[str, object] = field(default_factory=dict)
    options: Mapping[str, object] = field(default_factory=dict)
    constants: Mapping[str, object] = field(default_factory=dict)

    def to_device(self, device: str) -> Invocation:
        """The same call on copies of its tensors. One that is given twice is copied once."""
        copies: dict[int, object] = {}

        def move(value: object) -> object:
            if isinstance(value, np.ndarray | lw.Quantized) and id(value) not in copies:
                copies[id(value)] = lw.to_device(value, device)
            return copies.get(id(value), value)

        return replace(
            self,
            operands=tuple(map(move, self.operands)),
            named_operands={name: move(value) for name, value in self.named_operands.items()},
            constants={name: move(value) for name, value in self.constants.items()},
            out=tuple(map(move, self.out)) if isinstance(self.out, tuple) else move(self.out),
        )

    def fill_results(self, value: int) -> None:
        for array in self.results:
            if isinstance(array, lw.DeviceArray):
                filled = np.full_like(array.numpy(), value)
                array.copy_from(lw.to_device(filled, array.device))
            else:
                array.fill(value)

    def configured(self) -> Way:
        """Configure now, and time `run` into `out`."""
        constants = {name: lw.Constant(value) for name, value in self.constants.items()}
        configured = self.operator.configure(
            *self.operands, **self.named_operands, **constants, **self.options, out=self.out
        )
        run = Call(configured.run, *self.operands, **self.named_operands, out=self.out)
        return Way(run, name="configured", read=lambda _: self.out)

    def called(self) -> Way:
        """Time the plain call, which allocates its results."""
        named = {**self.named_operands, **self.constants, **self.options}
        return Way(Call(self.operator, *self.operands, **named), name="called")

    @property
    def results(self) -> list[NDArray[Any] | lw.DeviceArray]:
        return _arrays(self.out if isinstance(self.out, tuple) else [self.out])

    @property
    def bytes_read(self) -> int:
        operands = _arrays(
            [*self.operands, *self.named_operands.values(), *self.constants.values()]
        )
        return sum(array.nbytes for array in operands)

    @property
    def bytes_written(self) -> int:
        return sum(array.nbytes for array in self.results)

    @property
    def footprint(self) -> int:
        return self.bytes_read + self.bytes_written


def fetched(tensor: object) -> NDArray[Any]:
    """A result's stored values, in the host's memory."""
    values = _stored(tensor)
    return values.numpy() if isinstance(values, lw.DeviceArray) else np.asarray(values)


def _stored(tensor: object) -> object:
    """The integers behind a quantized tensor; anything else as it is."""
    return tensor.values if isinstance(tensor, lw.Quantized) else tensor


def _arrays(arguments: Iterable[object]) -> list[NDArray[Any] | lw.DeviceArray]:
    stored = map(_stored, arguments)
    return [array for array in stored if isinstance(array, np.ndarray | lw.DeviceArray)]
