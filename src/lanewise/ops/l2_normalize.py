"""Scaling vectors to unit length."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from lanewise.lang.complex import Complex, Number
from lanewise.lang.math import sqrt
from lanewise.lang.types import F64, Type
from lanewise.lang.values import Literal, Value, convert, maximum, select
from lanewise.ops.checks import require_axes, require_non_negative
from lanewise.ops.results import promoted, result_for, working_type
from lanewise.patterns.elements import Parameter
from lanewise.patterns.folds import SUM, PerRow, fold
from lanewise.patterns.tensor import Tensor
from lanewise.patterns.work import Rows, Work
from lanewise.runtime.operator import Operator
from lanewise.tensor.dtypes import DType
from lanewise.tensor.quantization import Quantization

# A sum of squares below 2**-_TINY may have lost digits to underflow. Scaling such a row up by
# 2**_RESCALE, or one that overflowed down by it, brings every square that matters into range.
_TINY = {32: 80, 64: 900}
_RESCALE = {32: 96, 64: 600}


@Operator
def l2_normalize(
    x: Tensor,
    axis: int | tuple[int, ...] | None = -1,
    *,
    epsilon: float = 1e-12,
    dtype: Any = None,
    quantization: Quantization | None = None,
    out: Tensor | None = None,
) -> Work:
    """Scale `x` to unit length along `axis`: `x / sqrt(max(sum(x**2), epsilon))`."""
    axes, epsilon = require_axes(axis, x), require_non_negative("epsilon", epsilon)
    default = promoted(x).fractional
    result = result_for([x], x.shape, default, out=out, dtype=dtype, quantization=quantization)
    type = working_type(x, result, epsilon)
    value = x.number(type)
    # Targets add in different orders, which in float32 would now and then move an integer result.
    squares = partial(_sum_of_squares, F64 if result.dtype.is_whole else type)
    if x.is_whole or x.dtype is DType.FLOAT16:  # Their squares are always in range.
        unit = value * _inverse_root(squares(value), Parameter(type, epsilon))
    else:
        unit = _rescaled_to_unit(value, squares, epsilon, type)
    return Work([result], [Rows(x.shape, axes, result.store(unit))])


def _rescaled_to_unit(
    value: Number, squares: Callable[..., Value], epsilon: float, type: Type
) -> Number:
    """Redo the sum, scaled by a power of two, for any row whose first sum left the safe range."""
    tiny, up = 2.0 ** -_TINY[type.bits], 2.0 ** _RESCALE[type.bits]
    first = PerRow(squares(value))
    floor = Parameter(type, epsilon)
    grown = select(maximum(first, floor) < tiny, up, Literal(type, 1))
    factor = PerRow(select(first == math.inf, 1 / up, grown))
    redone = factor != 1
    scaled = value * factor
    total = select(redone, squares(scaled, needed=redone), first)
    return scaled * _inverse_root(total, floor * factor * factor)


def _sum_of_squares(adding_in: Type, value: Number, needed: Value | None = None) -> Value:
    if isinstance(value, Complex):
        square = value.real * value.real + value.imag * value.imag
    else:
        square = value * value
    return convert(fold(SUM, convert(square, adding_in), total=F64, needed=needed)[0], square.type)


def _inverse_root(total: Value, floor: Value) -> Value:
    return PerRow(1 / sqrt(maximum(total, floor)))
