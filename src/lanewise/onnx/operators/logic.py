"""Comparisons, and choices between numbers."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lanewise.graph import formulas, host
from lanewise.graph.graph import Symbol
from lanewise.graph.nodes import Measure
from lanewise.onnx.registry import Context, lowers
from lanewise.onnx.tensors import is_float
from lanewise.ops.activations import activate
from lanewise.ops.logic import compare, extreme, where
from lanewise.ops.softmax import softmax
from lanewise.tensor.info import TensorInfo
from lanewise.tensor.intake import Array

_RELATIONS = {
    "Equal": "==",
    "Xor": "!=",
    "Less": "<",
    "LessOrEqual": "<=",
    "Greater": ">",
    "GreaterOrEqual": ">=",
}
_EXTREMES = {"Min": "min", "And": "min", "Max": "max", "Or": "max"}


def _comparing(relation: str) -> Callable[..., Any]:
    return lambda node, a, b: compare(a, b, relation)


def _choosing(op: str) -> Callable[..., Any]:
    return lambda node, *terms: functools.reduce(lambda a, b: extreme(a, b, op), terms)


for _operator, _relation in _RELATIONS.items():
    lowers(_operator)(_comparing(_relation))
for _operator, _op in _EXTREMES.items():
    lowers(_operator)(_choosing(_op))


@lowers("Not")
def _not(node: Context, x: Symbol) -> Any:
    return compare(x, node.constant(False), "==")


@lowers("IsNaN")
def _is_nan(node: Context, x: Symbol) -> Any:
    return compare(x, x, "!=")


@lowers("IsInf")
def _is_inf(node: Context, x: Symbol, *, detect_negative: int = 1, detect_positive: int = 1) -> Any:
    if detect_negative and detect_positive:
        return compare(activate(x, "abs"), node.constant(math.inf), "==")
    sought = math.inf if detect_positive else -math.inf if detect_negative else math.nan
    return compare(x, node.constant(sought), "==")


@lowers("Where")
def _where(node: Context, condition: Symbol, a: Symbol, b: Symbol) -> Any:
    test = node.graph.producers.get(condition)
    is_nan_test = test and test.inputs == [b] and test.options.get("relation") == "!="
    is_zero = a.is_constant and a.data.size == 1 and not a.data.any() and is_float(a.data.dtype)
    # The zero must add no axis, and whatever a softmax makes has at least one.
    source = node.graph.producers.get(b)
    rank = node.graph.rank(b) or int(source is not None and source.function is softmax)
    if is_nan_test and is_zero and a.data.ndim <= rank:
        return formulas.nan_to_zero(b)
    return where(condition, a, b)


@lowers("Trilu")
def _trilu(node: Context, x: Symbol, k: Symbol | None = None, *, upper: int = 1) -> Any:
    kept = node.apply(_triangle, x, diagonal=k.reshape(()) if k else 0, is_upper=bool(upper))
    return where(kept, x, node.constant(0))


@Measure
def _triangle(x: TensorInfo, diagonal: int, is_upper: bool) -> Array:
    rows, columns = x.shape[-2:]
    host.require_room(rows * columns)
    lower = np.tri(rows, columns, max(-rows, min(diagonal - is_upper, columns)), bool)
    return ~lower if is_upper else lower
