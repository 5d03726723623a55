"""A model's inputs and outputs, and the checks of what a caller gives for them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lanewise.tensor.errors import ConfigurationError, refusal, shown
from lanewise.tensor.info import TensorInfo


@dataclass(frozen=True)
class Port:
    """A size that may change is None or a name, and equal names need not mean equal sizes.

    `shape` and `dtype` are None where nothing is known of them.
    """

    name: str
    shape: tuple[int | str | None, ...] | None
    dtype: np.dtype[Any] | None

    @staticmethod
    def of(name: str, shape: Iterable[Any] | None, dtype: np.dtype[Any] | None) -> Port:
        if shape is None:
            return Port(name, None, dtype)
        sizes = (
            [int(n) if isinstance(n, np.integer) else n for n in shape]
            if isinstance(shape, Iterable)
            else [-1]
        )
        if not all(isinstance(n, str | None) or (type(n) is int and n >= 0) for n in sizes):
            raise refusal("shape", shape, "sizes from 0 up, with None or a name for any that vary")
        return Port(name, tuple(sizes), dtype)

    @property
    def info(self) -> TensorInfo | None:
        """If every size is fixed."""
        sizes = [size for size in self.shape or () if isinstance(size, int)]
        return TensorInfo(sizes, self.dtype) if tuple(sizes) == self.shape else None

    def check(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        fits = self.shape is None or (
            len(shape) == len(self.shape)
            and all(
                n == size for n, size in zip(shape, self.shape, strict=True) if type(size) is int
            )
        )
        if not fits or dtype != self.dtype:
            expected = (
                "" if self.shape is None else f" of shape ({', '.join(map(shown, self.shape))})"
            )
            raise ConfigurationError(
                f"{shown(self.name)} is {dtype} of shape {shape}; it must be {self.dtype}{expected}"
            )


def in_order(given: Any, ports: Sequence[Port], what: str, optional: bool = False) -> list[Any]:
    """What `given` holds for each port."""
    if not isinstance(given, Mapping):
        raise refusal(f"the {what}s", given, f"a dict with the names {_names(ports)}")
    missing = [port for port in ports if port.name not in given]
    if len(given) + len(missing) > len(ports):
        unknown = next(name for name in given if all(name != port.name for port in ports))
        raise ConfigurationError(f"{shown(unknown)} is no {what}; the {what}s are {_names(ports)}")
    if missing and not optional:
        raise ConfigurationError(f"no {what} was given for {_names(missing)}")
    return [given.get(port.name) for port in ports]


def _names(ports: Sequence[Port]) -> str:
    return ", ".join(shown(port.name) for port in ports) or "none"
