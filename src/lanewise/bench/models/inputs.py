"""Plausible inputs for a model, where its user gave none."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import lanewise as lw

Arrays = Mapping[str, NDArray[Any]]

_IMAGE = (1, 3, 224, 224)
_LENGTH = 128
# Within any vocabulary, even one of characters.
_IDS = 20


@dataclass(frozen=True)
class ShapeChoice:
    """The shape of the input of this name or, with no name, of every input of this rank."""

    name: str | None
    shape: tuple[int, ...]

    def covers(self, port: lw.Port) -> bool:
        if self.name is not None:
            return self.name == port.name
        return port.shape is None or len(port.shape) == len(self.shape)


def made_up(ports: Sequence[lw.Port], choices: Sequence[ShapeChoice], given: Arrays) -> Arrays:
    """`given`, and an array for each other port. A size that is chosen passes to its namesakes."""
    shapes: dict[str, tuple[int, ...]] = {}
    for choice in sorted(choices, key=lambda choice: choice.name is not None):
        shapes |= {port.name: choice.shape for port in ports if choice.covers(port)}
    shapes |= {name: array.shape for name, array in given.items()}
    named = {
        label: size
        for port in ports
        for label, size in zip(port.shape or (), shapes.get(port.name, ()), strict=False)
        if isinstance(label, str) and (port.shape or ()).count(label) == 1
    }
    rng, arrays = np.random.default_rng(0), dict(given)
    for port in ports:
        if port.name not in given:
            shape = shapes[port.name] if port.name in shapes else _usual_shape(port, named)
            try:
                arrays[port.name] = np.asarray(_values(port, shape, rng), port.dtype)
            except (MemoryError, ValueError) as error:
                raise lw.ConfigurationError(f"cannot make up {port.name!r}: {error}") from error
    return arrays


def _usual_shape(port: lw.Port, named: Mapping[str, int]) -> tuple[int, ...]:
    if port.shape is None:
        raise lw.ConfigurationError(f"the model states no shape for {port.name!r}; give --shape")
    rank = len(port.shape)
    usual = _IMAGE if rank == len(_IMAGE) else (1, *[_LENGTH] * rank)
    return tuple(
        size if isinstance(size, int) else named.get(size or "", default)
        for size, default in zip(port.shape, usual, strict=False)
    )


def _values(port: lw.Port, shape: tuple[int, ...], rng: np.random.Generator) -> NDArray[Any]:
    name, kind = port.name.lower(), np.dtype(port.dtype).kind
    if kind == "b" or "mask" in name:
        return np.ones(shape, port.dtype)
    if kind in "iu":
        # A transformer knows only two types of token, or segments.
        return rng.integers(2 if "type" in name or "segment" in name else _IDS, size=shape)
    return rng.standard_normal(shape, np.float32)
