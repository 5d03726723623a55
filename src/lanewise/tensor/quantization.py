"""How stored integers stand for real numbers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from lanewise.tensor.dtypes import SINGLE_RANGE, DType, Kind
from lanewise.tensor.errors import ConfigurationError, refusal, shown
from lanewise.tensor.intake import Array, as_array

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@dataclass(frozen=True, slots=True, init=False, eq=False, repr=False)
class Quantization:
    """`real = (stored - zero_point) * scale`, for a whole tensor or per channel along `axis`.

    Scales count as float32 values, as they do in ACL and ONNX.
    """

    scale: float | Array
    zero_point: int | Array
    axis: int | None
    _identity: tuple[bytes, bytes, int | None]

    def __init__(self, scale: ArrayLike, zero_point: ArrayLike = 0, axis: int | None = None):
        scales, zeros = _numbers(scale, "scale"), _numbers(zero_point, "zero_point")
        if not np.all((scales >= SINGLE_RANGE[0]) & (scales <= SINGLE_RANGE[1])):
            raise refusal("Quantization: scale", scale, "a positive, normal float32")
        if not np.all((zeros == np.round(zeros)) & (np.abs(zeros) <= 2**32)):
            raise refusal(
                "Quantization: zero_point", zero_point, "a whole number of at most 32 bits"
            )
        if axis is not None and (isinstance(axis, bool) or not isinstance(axis, int | np.integer)):
            raise refusal("Quantization: axis", axis, "an integer")
        if scales.size != zeros.size and 1 not in (scales.size, zeros.size):
            raise refusal(
                "Quantization: zero_point", zero_point, f"one number or {scales.size}, as scale is"
            )
        scales, zeros = np.broadcast_arrays(scales, zeros)

        if scales.size != 1 and axis is None:
            raise refusal(
                "Quantization: axis", axis, "given when there is a scale for each channel"
            )
        per_channel = axis is not None and scales.ndim == 1
        singles, wholes = scales.astype(np.float32), zeros.astype(np.int64)
        singles.flags.writeable = wholes.flags.writeable = False
        channel_axis = int(axis) if axis is not None and per_channel else None
        assign = object.__setattr__
        assign(self, "scale", singles if per_channel else scales.item())
        assign(self, "zero_point", wholes if per_channel else wholes.item())
        assign(self, "axis", channel_axis)
        assign(self, "_identity", (singles.tobytes(), wholes.tobytes(), channel_axis))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Quantization) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        axis = "" if self.axis is None else f", axis={self.axis}"
        return f"Quantization(scale={self.scale}, zero_point={self.zero_point}{axis})"

    def check_fits(self, shape: tuple[int, ...], dtype: DType) -> None:
        """Refuse a tensor that this quantization cannot describe."""
        if dtype.kind is not Kind.INTEGER or dtype.itemsize > 4:
            raise ConfigurationError(
                f"quantization needs a dtype of 8 to 32-bit integers, not {dtype}"
            )
        low, high = dtype.bounds
        zeros = np.asarray(self.zero_point)
        if zeros.min(initial=low) < low or zeros.max(initial=high) > high:
            raise ConfigurationError(
                f"quantization has zero_point {shown(self.zero_point)}, which {dtype} cannot hold"
            )
        if self.axis is None:
            return
        if not -len(shape) <= self.axis < len(shape) or shape[self.axis] != zeros.size:
            raise ConfigurationError(
                f"quantization has {zeros.size} scales along axis {self.axis}, "
                f"which does not fit shape {shape}"
            )


def _numbers(value: Any, name: str) -> Array:
    array = as_array(value, f"Quantization: {name}")
    if array.dtype.kind in "bc" or array.ndim > 1:
        raise refusal(
            f"Quantization: {name}", value, "a real number, or a vector with one for each channel"
        )
    return array.astype(np.float64)
