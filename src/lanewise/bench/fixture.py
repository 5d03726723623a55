"""The base class of benchmarks."""

from __future__ import annotations

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

import lanewise as lw
from lanewise.bench.bands import Band
from lanewise.bench.calls import Way
from lanewise.bench.datasets import Dataset
from lanewise.bench.expected import Expected
from lanewise.bench.formula import Formula
from lanewise.bench.invocation import Invocation
from lanewise.bench.onnx_graph import OnnxGraph

Shape = tuple[int, ...]


@dataclass(kw_only=True)
class Fixture(ABC):
    """One row of a sweep. A subclass adds a field for each further parameter in its `dataset`.

    The runner calls `setup`, then asks `run` and the peers' methods what to time. It calls `sync`
    before it reads the clock or a result, and `teardown` at the end, whatever happened.
    """

    operator: ClassVar[str]
    dataset: ClassVar[Dataset]
    runs_on_devices: ClassVar[bool] = True

    shape: Shape
    dtype: str = "float32"

    @abstractmethod
    def setup(self) -> None:
        """Allocate the inputs and results that every contender shares."""

    @abstractmethod
    def run(self) -> Invocation:
        """What Lanewise runs."""

    @abstractmethod
    def reference(self) -> Sequence[Expected]:
        """The right answer for each result."""

    def sync(self) -> None:
        """Wait for work that is still in flight. On the CPU there is none."""
        return

    def teardown(self) -> None:
        """Release what garbage collection would not."""
        return

    # Each peer's ways to the same result. A method is called only if its library is installed.

    def numpy(self) -> Iterable[Way]:
        return ()

    def pytorch(self) -> Iterable[Way]:
        return ()

    def opencv(self) -> Iterable[Way]:
        return ()

    def onnx(self) -> Iterable[OnnxGraph]:
        """Models for the peers that run them."""
        return ()

    def torch_formula(self) -> Formula | None:
        """The row as a user of PyTorch would write it. On a device it runs eager and compiled."""
        return None

    def torch_kernels(self) -> Iterable[Formula]:
        """Other ways that eager PyTorch may find faster on a device."""
        return ()

    def random(
        self, shape: Shape, dtype: str = "float32", low: float = -1, high: float = 2
    ) -> NDArray[Any]:
        """Repeatable uniform values. Integers span their type unless that is over 16 bits."""
        kind = np.dtype(dtype).kind
        if kind == "c":
            part = np.finfo(dtype).dtype.name
            return self.random((*shape, 2), part, low, high).view(dtype).reshape(shape)
        if kind in "iu":
            limits = np.iinfo(f"{kind}{min(np.dtype(dtype).itemsize, 2)}")
            return self._generator.integers(limits.min, limits.max + 1, shape, np.dtype(dtype))
        values = self._generator.random(shape, np.float32)
        values *= high - low
        values += low
        return values.astype(dtype, copy=False)

    @cached_property
    def _generator(self) -> np.random.Generator:
        return np.random.default_rng(0)

    @classmethod
    def rows(cls) -> list[Self]:
        """A fixture for each row of the dataset, none of them set up."""
        try:
            return [cls(**row) for row in cls.dataset]  # type: ignore[arg-type]
        except (TypeError, AttributeError) as error:
            raise lw.ConfigurationError(f"fixture {cls.__name__}: {error}") from error

    @property
    def name(self) -> str:
        """The operator, shape and type, then each parameter that is not at its default."""
        extras = (
            _label(field.name, getattr(self, field.name))
            for field in dataclasses.fields(self)
            if field.repr
            and field.name not in ("shape", "dtype")
            and getattr(self, field.name) != field.default
        )
        return " ".join([self.operator, "x".join(map(str, self.shape)), self.dtype, *extras])

    @property
    def fusion(self) -> str | None:
        """A heading under which a device's summary compares this row with each peer in turn."""
        return None

    @property
    def headings(self) -> tuple[str, ...]:
        """Where a layer counts in the summary. A row with none is summarized by band."""
        return ()

    @property
    def flops(self) -> int | None:
        """The floating-point operations of the direct method, if they limit the row's speed."""
        return None

    @property
    def tensor_shape(self) -> Shape:
        """The shape of the main tensor, whose size decides the band."""
        return self.shape

    @property
    def tensor_bytes(self) -> int:
        return math.prod(self.tensor_shape) * np.dtype(self.dtype).itemsize

    @property
    def band(self) -> Band:
        return Band.of(self.tensor_bytes)


def _label(name: str, value: object) -> str:
    return name if value is True else f"{name}={value}".replace(" ", "")
