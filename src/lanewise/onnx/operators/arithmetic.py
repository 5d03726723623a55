"""Arithmetic and the functions of one number."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from lanewise.graph import formulas, views
from lanewise.graph.graph import Symbol
from lanewise.onnx.registry import Context, lowers
from lanewise.onnx.tensors import type_of
from lanewise.ops.activations import activate
from lanewise.ops.arithmetic import add, divide, multiply, subtract
from lanewise.ops.logic import compare, where
from lanewise.ops.movement import cast
from lanewise.runtime.operator import Operator
from lanewise.tensor.errors import ModelError

_FORMULAS = {
    "Erf": formulas.erf,
    "Exp": formulas.exp,
    "Expm1": formulas.expm1,
    "Log": formulas.log,
    "Log1p": formulas.log1p,
    "Floor": formulas.floor,
    "Ceil": formulas.ceil,
    "Round": formulas.round_even,
    "Softsign": formulas.softsign,
}
_POWERS = {1: "identity", 2: "square", 0.5: "sqrt", 3: formulas.cube}


def _of_floats(formula: Operator) -> Callable[..., Any]:
    def lower(node: Context, x: Symbol) -> Any:
        node.require_float()
        return formula(x)

    return lower


def _wrapping(operator: Operator) -> Callable[..., Any]:
    return lambda node, a, b: operator(a, b) if node.is_float else operator(a, b, overflow="wrap")


for _name, _formula in _FORMULAS.items():
    lowers(_name)(_of_floats(_formula))
for _name, _operator in ("Add", add), ("Sub", subtract), ("Mul", multiply):
    lowers(_name)(_wrapping(_operator))


@lowers("Div")
def _div(node: Context, a: Symbol, b: Symbol) -> Any:
    if node.is_float:
        return divide(a, b)
    return divide(a, b, dtype=node.dtype, rounding="zero", overflow="wrap")


@lowers("Mod")
def _mod(node: Context, a: Symbol, b: Symbol, *, fmod: int = 0) -> Any:
    if node.is_float:
        raise ModelError(f"the type {node.dtype} is not supported")
    rest = subtract(a, multiply(_div(node, a, b), b, overflow="wrap"), overflow="wrap")
    if fmod or node.dtype.kind == "u":
        return rest
    # The remainder has the dividend's sign, and must have the divisor's.
    is_opposed = compare(multiply(rest, _sign(node, b)), node.constant(0), "<")
    return where(is_opposed, add(rest, b), rest)


@lowers("Neg")
def _neg(node: Context, x: Symbol) -> Any:
    return formulas.negate(x) if node.is_float else subtract(node.constant(0), x, overflow="wrap")


@lowers("Sign")
def _sign(node: Context, x: Symbol) -> Any:
    return formulas.sign(x) if node.is_float else formulas.sign(x, dtype=node.dtype)


@lowers("Reciprocal")
def _reciprocal(node: Context, x: Symbol) -> Any:
    return divide(node.constant(1), x)


@lowers("Pow")
def _pow(node: Context, x: Symbol, exponent: Symbol) -> Any:
    number = exponent.data.item() if exponent.is_constant and exponent.data.size == 1 else None
    if node.is_float and number in _POWERS:
        result = activate(x, _POWERS[number])
    elif number == 2:
        result = multiply(x, x, overflow="wrap")
    else:
        node.require_float()
        is_mixed = node.types[1] != node.dtype
        return formulas.power(x, exponent, **({"dtype": node.dtype} if is_mixed else {}))
    shape = exponent.data.shape
    return node.apply(views.expand, result, shape=shape) if shape else result


@lowers("Sum")
def _sum(node: Context, *terms: Symbol) -> Any:
    return functools.reduce(add, terms)


@lowers("Mean")
def _mean(node: Context, *terms: Symbol) -> Any:
    return _sum(node, *terms) / float(len(terms))


@lowers("Cast")
def _cast(node: Context, x: Symbol, *, to: int, saturate: int = 1, round_mode: str = "up") -> Any:
    """`saturate` and `round_mode` bear only on 8-bit floats, which are refused."""
    node.result_type = type_of(to)
    return x if node.result_type == node.dtype else cast(x, node.result_type)


@lowers("CastLike")
def _cast_like(
    node: Context, x: Symbol, like: Symbol, *, saturate: int = 1, round_mode: str = "up"
) -> Any:
    return x if node.types[1] == node.dtype else cast(x, node.types[1])
