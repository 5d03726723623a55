"""Comparing and choosing. Unlike a formula, these are exact on 64-bit integers."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

from lanewise.lang.exact import Exact
from lanewise.lang.types import F32, U8
from lanewise.lang.values import Literal, Value, convert, maximum, minimum, select
from lanewise.ops.checks import broadcast_shape, require_axes, require_name, require_not_complex
from lanewise.ops.reduce import reduce
from lanewise.ops.results import mapped, result_for, working_type
from lanewise.patterns.tensor import Tensor
from lanewise.patterns.work import Work
from lanewise.runtime.operator import Operator
from lanewise.tensor.dtypes import DType
from lanewise.tensor.errors import ConfigurationError

_RELATIONS: dict[str, Callable[[Value, Value], Value]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_EXTREMES = {"min": minimum, "max": maximum}


@Operator
def compare(a: Tensor, b: Tensor, relation: str, *, out: Tensor | None = None) -> Work:
    """Whether `a relation b`, for one of "==", "!=", "<", "<=", ">" and ">="."""
    holds = _RELATIONS[require_name("relation", relation, _RELATIONS)](*_alike(a, b))
    result = result_for([a, b], broadcast_shape(a=a, b=b), DType.BOOL, out=out)
    return mapped(result, Exact(convert(holds, U8), 0, 1))


@Operator
def where(condition: Tensor, a: Tensor, b: Tensor, *, out: Tensor | None = None) -> Work:
    """`a` where `condition` is true, and else `b`."""
    if condition.dtype is not DType.BOOL:
        raise ConfigurationError(f"condition is {condition.dtype}; it must be bool")
    shape = broadcast_shape(condition=condition, a=a, b=b)
    result = result_for([a, b, condition], shape, a.dtype, out=out)
    return _chosen(result, a, select(condition.stored() != 0, *_alike(a, b)))


@Operator
def extreme(a: Tensor, b: Tensor, op: str, *, out: Tensor | None = None) -> Work:
    """The "min" or the "max" of each pair. NaN wins."""
    value = _EXTREMES[require_name("op", op, _EXTREMES)](*_alike(a, b))
    return _chosen(result_for([a, b], broadcast_shape(a=a, b=b), a.dtype, out=out), a, value)


@Operator
def extreme_along(
    x: Tensor,
    op: str,
    axis: int | tuple[int, ...] | None = None,
    *,
    keepdims: bool = False,
    out: Tensor | None = None,
) -> Work:
    """As `reduce`, except that the "max" of nothing is the type's least value, and conversely."""
    op, axes = require_name("op", op, _EXTREMES), require_axes(axis, x)
    if all(x.shape[one] for one in axes) or x.quantization:
        return reduce.define(x, op, axis, keepdims=keepdims, out=out)
    shape = reduce.define(x, "sum", axis, keepdims=keepdims).results[0].shape
    result, is_min = result_for([], shape, x.dtype, out=out), op == "min"
    if x.is_whole:
        return mapped(result, Exact.literal(x.dtype.bounds[is_min]))
    return mapped(result, Literal(F32, math.inf if is_min else -math.inf))


def _alike(a: Tensor, b: Tensor) -> tuple[Value, Value]:
    require_not_complex(a=a, b=b)
    if a.dtype is not b.dtype or any(x.weak or x.quantization for x in (a, b)):
        raise ConfigurationError(
            f"a is {a.dtype} and b is {b.dtype}; they must be unquantized tensors of one type"
        )
    if a.is_whole:
        return a.exact().value, b.exact().value
    return a.real(working_type(a)), b.real(working_type(b))


def _chosen(result: Tensor, like: Tensor, value: Value) -> Work:
    return mapped(result, Exact(value, *like.dtype.bounds) if like.is_whole else value)
