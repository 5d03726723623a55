"""What matrix products and convolutions share: their types, their factors and their epilogue."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from lanewise.lang.complex import Number
from lanewise.lang.exact import Exact
from lanewise.lang.traverse import find, rewrite
from lanewise.lang.types import F64, I64, U64, Type
from lanewise.lang.values import Literal, Value, convert
from lanewise.ops.activations import require_activation
from lanewise.ops.checks import require_broadcasts, require_not_complex
from lanewise.ops.results import promoted, result_for, working_type
from lanewise.patterns.elements import Element, Store, from_roots, reindex, reindexed, roots
from lanewise.patterns.folds import Accumulated
from lanewise.patterns.tensor import Tensor
from lanewise.tensor.dtypes import DType
from lanewise.tensor.errors import ConfigurationError

View: TypeAlias = Callable[[Element], Element]


class Formulas(NamedTuple):
    left: Value
    right: Value
    stores: list[Store]


class Product:
    """The arithmetic of `activation(sum(a * b) + bias + residual)`, for a result of `shape`.

    Integers are summed exactly. So are quantized values, as steps, and scaled afterwards.
    """

    def __init__(
        self,
        factors: dict[str, Tensor],
        shape: tuple[int, ...],
        bias: Tensor | None,
        residual: Tensor | None,
        activation: Any,
        order: Sequence[int] | None = None,
        **result_options: Any,
    ) -> None:
        require_not_complex(**factors, bias=bias, residual=residual)
        require_broadcasts(shape, "the result", bias=bias, residual=residual)
        a, b = self._factors = list(factors.values())
        self._epilogue = require_activation(activation)
        has_int32_bias = bias and bias.is_whole and bias.dtype is DType.INT32
        self._steps_bias = bias if has_int32_bias and a.quantization and b.quantization else None
        self._addends = [t for t in (bias, residual) if t and t is not self._steps_bias]

        default = promoted(a, b, *self._addends)
        if not self._epilogue.definition.on_integers:
            default = default.fractional
        order = order or range(len(shape))
        self.result = result_for([a, b], shape, default, order=order, **result_options)
        self.type = self._sum_type()

    def _sum_type(self) -> Type:
        a, b = self._factors
        # float64 would round wide integers, but only an integer result is worth a sum that wraps.
        has_wide_factor = max(a.dtype.itemsize, b.dtype.itemsize) > 2
        has_wide_addend = any(t.is_whole and t.dtype.itemsize > 4 for t in self._addends)
        are_integers = a.is_whole and b.is_whole and self.result.is_whole
        if are_integers and (has_wide_factor or has_wide_addend):
            return I64 if a.dtype.is_signed or b.dtype.is_signed else U64
        if (a.dtype.is_whole and b.dtype.is_whole) or self.result.dtype.is_whole:
            return F64
        return working_type(a, b, self.result, *self._addends, *self._epilogue.parameters)

    def formulas(self, views: Sequence[View], result_view: View, kept: Sequence[int]) -> Formulas:
        """Given each factor's view and the result's. No sum runs along the `kept` axes."""
        factors, scales = [], []
        for tensor, view in zip(self._factors, views, strict=True):
            factor = tensor.real(self.type) if self.type.is_float else tensor.exact().to(self.type)
            if tensor.quantization:
                scale = _without_summed_axes(reindexed(tensor.scale(F64), view), kept)
                if scale is not None:
                    factor = tensor.steps(self.type)
                    scales.append(convert(scale, self.type))
                elif self._steps_bias:
                    raise ConfigurationError("an int32 bias needs one scale for each sum")
            factors.append(reindexed(factor, view))

        # The scales are already in the pattern's axes, so they go in after the rest is viewed.
        total, scale = Accumulated(self.type), Literal(self.type, 1)
        nodes = reindex(roots(self.result.store(self._finished(total, scale, scales))), result_view)
        if scales:
            nodes = rewrite(nodes, given={scale: math.prod(scales[1:], start=scales[0])})
        return Formulas(factors[0], factors[1], from_roots(nodes))

    def _finished(self, total: Value, scale: Value, scales: Sequence[Value]) -> Number | Exact:
        on_integers = self._epilogue.definition.on_integers
        if not total.type.is_float:
            if on_integers and all(t.is_whole for t in (*self._addends, self.result)):
                whole = Exact(total, *total.type.bounds)
                return on_integers(sum((t.exact() for t in self._addends), whole))
            total = convert(total, F64)
        if self._steps_bias:
            total = total + self._steps_bias.real(total.type)
        if scales:
            total = total * scale
        return self._epilogue(sum((t.real(total.type) for t in self._addends), total))


def _without_summed_axes(scale: Value, kept: Sequence[int]) -> Value | None:
    """`scale` over the result's axes, if it is the same for every term of a sum."""
    for element in find(Element, [scale]):
        if any(element.stride(a) for a in range(-len(element.shape), 0) if a not in kept):
            return None
    return reindexed(scale, lambda element: element.arranged(range(min(kept), 0)))
