"""Reference answers, which a contender must match before its time counts."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lanewise.bench.invocation import fetched

# Larger results are checked at both ends and at random places between.
_SAMPLES = 1 << 14
_ENDS = 1 << 10

# By bytes of a real float. Wide enough for any order of float32 operations, yet narrow enough to
# catch a library that drops to bfloat16.
_TOLERANCES = {2: 1e-2, 4: 1e-4, 8: 1e-10}

# Libraries that add a great many values one after another drift by this many tolerances.
_LONG_SUM, _LONG_SUM_DRIFT = 100_000, 20

# Integers are compared with the unrounded answer, so that a tie may go either way.
_NEAREST = 0.51


@dataclass(frozen=True)
class Expected:
    """A sample of one result in float64, and how far off each value may be."""

    shape: tuple[int, ...]
    positions: NDArray[np.intp]
    values: NDArray[Any]
    margins: NDArray[np.float64]

    def mismatch(self, result: object) -> str | None:
        """What is wrong with `result`, if anything. Any type and shape of the right size do."""
        array = fetched(result)
        if array.size != math.prod(self.shape):
            return f"has shape {array.shape}, expected {self.shape}"
        got = _sample(array, self.positions)
        wrong = ~((np.abs(got - self.values) <= self.margins) | (got == self.values))
        if not wrong.any():
            return None
        first = np.argmax(wrong)
        return (
            f"element {self.positions[first]} is {got[first]:.8g}, "
            f"expected {self.values[first]:.8g}"
        )


def expect(
    formula: Callable[..., ArrayLike],
    *operands: ArrayLike,
    like: NDArray[Any],
    terms: int = 1,
    tolerance: float | None = None,
) -> Expected:
    """Expect a result shaped and typed `like` this, equal to an element-wise formula.

    `formula` gets the operands broadcast to that shape, sampled and widened to float64, so a huge
    row costs no more to check than a small one. `tolerance` is relative for floats and in steps
    for integers; the default suits the type, and sums of `terms` values.
    """
    positions = _positions(like.size)
    samples = (_sample(np.broadcast_to(operand, like.shape), positions) for operand in operands)
    values = np.asarray(formula(*samples))
    if like.dtype.kind in "biu":
        margins = np.full(values.shape, _NEAREST if tolerance is None else tolerance)
    else:
        usual = _TOLERANCES[like.real.itemsize]
        if terms > _LONG_SUM:
            usual *= _LONG_SUM_DRIFT
        relative = usual if tolerance is None else tolerance
        # The typical size is added because a value may be the small difference of large ones.
        margins = relative * (np.abs(values) + np.abs(values).mean())
    return Expected(like.shape, positions, values, margins)


def mismatch(result: object, expected: Sequence[Expected]) -> str | None:
    """What is wrong with a result, or with a sequence of several, if anything."""
    results = result if len(expected) > 1 and isinstance(result, Sequence) else [result]
    if len(results) != len(expected):
        return f"has {len(results)} results, expected {len(expected)}"
    problems = (want.mismatch(got) for want, got in zip(expected, results, strict=True))
    return next(filter(None, problems), None)


def _positions(size: int) -> NDArray[np.intp]:
    if size <= _SAMPLES:
        return np.arange(size)
    between = np.random.default_rng(0).integers(size, size=_SAMPLES)
    return np.concatenate([np.arange(_ENDS), between, np.arange(size - _ENDS, size)])


def _sample(array: NDArray[Any], positions: NDArray[np.intp]) -> NDArray[Any]:
    return array.flat[positions].astype(np.complex128 if array.dtype.kind == "c" else np.float64)
