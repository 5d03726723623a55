"""Reductions over any set of axes."""

from __future__ import annotations

import math
from typing import Any

from lanewise.lang.complex import Number, from_parts, parts
from lanewise.lang.exact import Exact, narrowest
from lanewise.lang.math import sqrt
from lanewise.lang.rounding import Overflow
from lanewise.lang.types import F64, I64, U64
from lanewise.lang.values import Value, convert
from lanewise.ops.checks import require_axes, require_bool, require_name, require_not_complex
from lanewise.ops.results import memory_order, promoted, result_for, working_type
from lanewise.patterns import folds
from lanewise.patterns.elements import Parameter, Store, position
from lanewise.patterns.folds import fold
from lanewise.patterns.tensor import Tensor
from lanewise.patterns.work import Reduce, Work
from lanewise.runtime.operator import Operator
from lanewise.tensor.dtypes import DType, as_dtype
from lanewise.tensor.errors import ConfigurationError
from lanewise.tensor.quantization import Quantization

_SELECTING = {"min": folds.MINIMUM, "max": folds.MAXIMUM}
_LOCATING = {"argmin": folds.ARGMIN, "argmax": folds.ARGMAX}
_OPS = ("sum", "mean", "sum_square", "prod", *_SELECTING, *_LOCATING)


@Operator
def reduce(
    x: Tensor,
    op: str,
    axis: int | tuple[int, ...] | None = None,
    *,
    keepdims: bool = False,
    dtype: Any = None,
    quantization: Quantization | None = None,
    out: Tensor | None = None,
) -> Work:
    """Fold `x` over `axis`: one axis, a tuple, or None for all.

    `op` is "sum", "mean", "sum_square", "prod", "min", "max", "argmin" or "argmax". Result types,
    NaN, ties and empty axes are as in NumPy.
    """
    op, axes = require_name("op", op, _OPS), require_axes(axis, x)
    default = _default_dtype(x, op)
    return reduction(
        x, op, axes, keepdims, default, dtype=dtype, quantization=quantization, out=out
    )


def reduction(
    x: Tensor,
    op: str,
    axes: tuple[int, ...],
    keepdims: bool,
    default: DType,
    *,
    dtype: Any,
    quantization: Quantization | None,
    out: Tensor | None,
) -> Work:
    """`op` is one of `reduce`'s, or "root_mean_square"."""
    dropped = () if require_bool("keepdims", keepdims) else axes
    count = math.prod(x.shape[one] for one in axes)
    if op not in ("sum", "mean", "prod"):
        require_not_complex(x=x)
    if count == 0 and op in (*_SELECTING, *_LOCATING):
        raise ConfigurationError(
            f"{op} needs an element, and x of shape {x.shape} is empty along axis "
            + ", ".join(str(x.rank + one) for one in axes)
        )

    kept = [one for one in range(-x.rank, 0) if one not in dropped]
    shape = tuple(1 if one in axes else x.shape[one] for one in kept)
    order = [kept.index(one - x.rank) for one in memory_order(x.shape, [x]) if one - x.rank in kept]
    if op in _SELECTING and quantization is None and out is None:
        quantization = _kept_quantization(x, axes, kept, dtype)
    result = result_for(
        [x],
        shape,
        default,
        out=out,
        dtype=dtype,
        quantization=quantization,
        order=order,
    )
    if op in _LOCATING:
        _require_index_type(result, count)

    # The result's own tensors must line up with x, so they get back the axes that it drops.
    aligned = result.with_unit_axes(dropped)
    return Work([result], [Reduce(x.shape, axes, _stores(x, op, axes, count, aligned))])


def _stores(x: Tensor, op: str, axes: tuple[int, ...], count: int, result: Tensor) -> list[Store]:
    channel = x.quantization.axis if x.quantization else None
    # Stored integers can be folded as they are unless a row mixes scales.
    on_integers = x.dtype.is_whole and (channel is None or channel % x.rank - x.rank not in axes)
    type = working_type(x)
    if op in _LOCATING:
        key = x.exact().value if on_integers else x.real(type)
        _, index = fold(_LOCATING[op], key, position(x.shape, axes))
        return result.store(Exact(index, *index.type.bounds), overflow=Overflow.WRAP)
    if op in _SELECTING and on_integers:
        stored = x.exact()
        best = Exact(fold(_SELECTING[op], stored.value)[0], stored.low, stored.high)
        if x.is_whole:
            return result.store(best)
        return result.store((best.to(F64) - x.zero_point(F64)) * x.scale(F64))
    if op in _SELECTING:
        return result.store(fold(_SELECTING[op], x.real(type))[0])
    if op == "root_mean_square":
        real = x.real(F64 if result.dtype.is_whole else working_type(x, result))
        (squares,) = fold(folds.SUM, real * real, total=F64)
        return result.store(sqrt(squares / Parameter(F64, count)))
    if x.is_whole and result.is_whole:
        return result.store(_whole_result(x.exact(), op, count), overflow=Overflow.WRAP)
    if op == "prod":
        # Lanes multiply in another order than a loop would, which float64 has the range to hide.
        return result.store(from_parts(fold(folds.PRODUCT, *parts(x.number(F64)))))

    total: Number
    if on_integers and _sum_fits(x, op):
        total = _sum_of_steps(x, op, count)
    else:
        # Targets add in different orders, which float64 keeps from moving an integer result.
        value = x.number(F64 if result.dtype.is_whole else working_type(x, result))
        term = value * value if op == "sum_square" else value
        total = from_parts(fold(folds.SUM, *parts(term), total=F64))
    return result.store(total / Parameter(F64, count) if op == "mean" else total)


def _whole_result(x: Exact, op: str, count: int) -> Exact:
    """Integers all the way, wrapping as NumPy's do. A mean drops its remainder."""
    wide = I64 if x.low < 0 else U64
    if op == "prod":
        (total,) = fold(folds.PRODUCT, x.to(wide))
    elif op != "mean":
        total = _whole_sum(x * x if op == "sum_square" else x)
    elif x.magnitude * count < 2**63:
        total = convert(_whole_sum(x), I64) / Parameter(I64, max(count, 1))
    else:
        total = _long_mean(x.to(wide), count)
    return Exact(total, *total.type.bounds)


def _whole_sum(term: Exact) -> Value:
    """Modulo 2**64, and in lanes as narrow as a block's sum allows."""
    wide = I64 if term.low < 0 else U64
    block = narrowest(term.low * folds.BLOCK_LIMIT, term.high * folds.BLOCK_LIMIT)
    return fold(folds.SUM, term.to(block if block.bits < 64 else wide), total=wide)[0]


def _long_mean(x: Value, count: int) -> Value:
    """The mean of 64-bit integers, by long division of the sums of their two halves."""
    if count >= 2**31:
        raise ConfigurationError(
            "dtype must be a float for the mean of 2**31 or more wide integers"
        )
    high, low = fold(folds.SUM, convert(x >> 32, I64), convert(x & 0xFFFFFFFF, I64))
    divisor = Parameter(I64, count)
    upper = high / divisor - (high % divisor < 0)
    rest = convert(((high - upper * divisor) << 32) + low, U64)
    floor = convert((upper << 32) + convert(rest / convert(divisor, U64), I64), x.type)
    return floor + ((floor < 0) & (rest % convert(divisor, U64) != 0))


def _sum_fits(x: Tensor, op: str) -> bool:
    """Whether the sum of stored integers is sure to stay within 64 bits."""
    low, high = x.dtype.bounds
    return (high - low) ** (2 if op == "sum_square" else 1) * math.prod(x.shape) < 2**63


def _sum_of_steps(x: Tensor, op: str, count: int) -> Value:
    """A real sum of integer or quantized values, which is exact until it is scaled."""
    stored = x.exact()
    if x.is_whole:
        return convert(_whole_sum(stored * stored if op == "sum_square" else stored), F64)
    if op == "sum_square":
        steps = stored - Exact(x.zero_point(stored.value.type), stored.low, stored.high)
        return convert(_whole_sum(steps * steps), F64) * (x.scale(F64) * x.scale(F64))
    steps_sum = convert(_whole_sum(stored), I64) - x.zero_point(I64) * Parameter(I64, count)
    return convert(steps_sum, F64) * x.scale(F64)


def _default_dtype(x: Tensor, op: str) -> DType:
    if op in _LOCATING:
        return DType.INT64
    if not x.is_whole or op in _SELECTING:
        return promoted(x)
    if op == "mean":
        return DType.FLOAT64
    return DType.INT64 if x.dtype.is_signed or x.dtype is DType.BOOL else DType.UINT64


def _kept_quantization(
    x: Tensor, axes: tuple[int, ...], kept: list[int], dtype: Any
) -> Quantization | None:
    """The quantization of values selected from `x`, if they can keep theirs."""
    quantization = x.quantization
    if quantization is None or (dtype is not None and as_dtype(dtype) is not x.dtype):
        return None
    if quantization.axis is None:
        return quantization
    channel = quantization.axis % x.rank - x.rank
    if channel in axes:
        return None
    return Quantization(quantization.scale, quantization.zero_point, kept.index(channel))


def _require_index_type(result: Tensor, count: int) -> None:
    if not result.is_whole or result.dtype is DType.BOOL or result.dtype.bounds[1] < count - 1:
        raise ConfigurationError(
            f"dtype or out is {result.info}; indices need plain integers that reach {count - 1}"
        )
