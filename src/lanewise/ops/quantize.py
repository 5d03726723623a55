"""Conversions to and from quantized tensors."""

from __future__ import annotations

from typing import Any

from lanewise.ops.checks import require_not_complex
from lanewise.ops.results import mapped, result_for, working_type
from lanewise.patterns.tensor import Tensor
from lanewise.patterns.work import Work
from lanewise.runtime.operator import Operator
from lanewise.tensor.dtypes import DType
from lanewise.tensor.errors import ConfigurationError
from lanewise.tensor.quantization import Quantization


@Operator
def quantize(
    x: Tensor,
    quantization: Quantization | None = None,
    *,
    dtype: Any = None,
    out: Tensor | None = None,
) -> Work:
    """`clamp(round_half_even(x / scale) + zero_point)`. A quantized `x` is requantized.

    The stored type is `dtype`, else `out`'s, else that of a quantized `x`, else uint8.
    """
    require_not_complex(x=x)
    if dtype is None and out is None:
        dtype = x.dtype if x.quantization else DType.UINT8
    result = result_for([x], x.shape, DType.UINT8, out=out, dtype=dtype, quantization=quantization)
    if result.quantization is None:
        raise ConfigurationError("quantization is missing; give it, or an out that is Quantized")
    return mapped(result, x.real(working_type(x, result)))


@Operator
def dequantize(x: Tensor, *, dtype: Any = None, out: Tensor | None = None) -> Work:
    """The real numbers that `x` stands for: `(values - zero_point) * scale`."""
    if x.quantization is None:
        raise ConfigurationError(f"x is plain {x.dtype}; it must be a lanewise.Quantized")
    result = result_for([x], x.shape, DType.FLOAT32, out=out, dtype=dtype)
    if result.quantization:
        raise ConfigurationError("out is quantized; to requantize, use quantize")
    return mapped(result, x.real(working_type(x, result)))
