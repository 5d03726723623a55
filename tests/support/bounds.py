"""The range in which a stored result must lie.

A reference gives an `Estimate`: the true value, and how far honest arithmetic may stray from it.
Storing is monotonic, so storing both ends of that interval brackets every acceptable result.
One rule thus serves float, integer and quantized results, and an error of zero demands equality.
"""

from dataclasses import dataclass

import ml_dtypes  # noqa: F401 (teaches NumPy the name "bfloat16")
import numpy as np

import lanewise as lw

ROUND = {
    "nearest_even": np.rint,
    "nearest_up": lambda x: np.floor(x) + (x - np.floor(x) >= 0.5),
    "zero": np.trunc,
}


@dataclass(frozen=True)
class Bounds:
    low: np.ndarray
    high: np.ndarray
    quantization: lw.Quantization | None = None

    def verify(self, result):
        assert isinstance(result, np.ndarray if self.quantization is None else lw.Quantized)
        if self.quantization is not None:
            assert result.quantization == self.quantization
        got = stored_values(result)
        assert (got.shape, got.dtype.name) == (self.low.shape, self.low.dtype.name)

        right = _between(self.low.real, got.real, self.high.real)
        if got.dtype.kind == "c":
            right &= _between(self.low.imag, got.imag, self.high.imag)
        if not right.all():
            at = tuple(np.argwhere(~right)[0].tolist())
            raise AssertionError(
                f"{np.count_nonzero(~right)} of {right.size} values are wrong; the first, at {at}, "
                f"is {got[at]} and should be from {self.low[at]} to {self.high[at]}"
            )


@dataclass(frozen=True)
class Estimate:
    value: np.ndarray
    error: np.ndarray | float = 0.0

    @np.errstate(all="ignore")
    def stored(self, dtype, quantization=None, rounding="nearest_even"):
        error = np.where(np.isfinite(self.value), self.error, 0)
        if np.iscomplexobj(self.value):
            error = error * (1 + 1j)
        low, high = (
            _store(end, np.dtype(dtype), quantization, rounding)
            for end in (self.value - error, self.value + error)
        )
        return Bounds(low, high, quantization)


def exactly(values, dtype=None, quantization=None):
    values = np.asarray(values, dtype)
    return Bounds(values, values, quantization)


def stored_values(tensor):
    return tensor.values if isinstance(tensor, lw.Quantized) else tensor


def scale_and_zero_point(quantization, rank):
    """The parameters as float64, shaped to broadcast against a tensor of the given rank."""
    shape = [1] * rank
    if quantization.axis is not None:
        shape[quantization.axis] = -1
    return (
        np.float32(quantization.scale).astype(np.float64).reshape(shape),
        np.float64(quantization.zero_point).reshape(shape),
    )


def narrow(integers, dtype, overflow="saturate"):
    """Bring exact integers (int64 or Python's) into an integer type."""
    limits = np.iinfo(dtype)
    flat = np.ravel(integers)
    if limits.bits == 64:
        flat = flat.astype(object)
    if overflow == "wrap":
        flat = (flat - limits.min) % 2**limits.bits + limits.min
    return np.clip(flat, limits.min, limits.max).astype(dtype).reshape(np.shape(integers))


def _store(real, dtype, quantization, rounding):
    if dtype.kind not in "iu":
        return np.asarray(real).astype(dtype)
    scale, zero_point = 1, 0
    if quantization is not None:
        scale, zero_point = scale_and_zero_point(quantization, np.ndim(real))
        rounding = "nearest_even"
    whole = ROUND[rounding](np.clip(np.nan_to_num(real / scale), -(2.0**65), 2.0**65)) + zero_point
    if dtype.itemsize == 8:
        return narrow(np.vectorize(int, otypes=[object])(whole), dtype)
    return narrow(whole, dtype)


@np.errstate(invalid="ignore")
def _between(low, got, high):
    return np.asarray(((low <= got) & (got <= high)) | ((got != got) & (low != low)))
