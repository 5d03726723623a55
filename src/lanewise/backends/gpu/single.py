"""For a device without float64: use float32 where float64 only added spare digits."""

from __future__ import annotations

from lanewise.lang.traverse import rewrite, walk
from lanewise.lang.types import F32, F64
from lanewise.lang.values import Apply, Literal, Value, lanewise
from lanewise.patterns.elements import Element, Parameter, from_roots, roots
from lanewise.patterns.folds import Fold
from lanewise.patterns.work import Pointwise
from lanewise.tensor.dtypes import DType, scalar_dtype


def needs_float64(pattern: Pointwise) -> bool:
    """Whether a float64's bits, its range, or its hold on integers is relied on."""
    return any(map(_relies_on_float64, walk(roots(pattern.stores))))


def _relies_on_float64(node: Value) -> bool:
    if isinstance(node, Parameter):
        return node.type == F64 and scalar_dtype(float(node.number)) is DType.FLOAT64
    from_double = isinstance(node, Apply) and node.operands[0].type == F64
    return from_double and node.type.is_integer


def in_float32(pattern: Pointwise) -> Pointwise:
    return pattern._replace(stores=from_roots(rewrite(roots(pattern.stores), _narrowed)))


def _narrowed(node: Value) -> Value:
    if isinstance(node, Fold):
        totals = [F32 if type == F64 else type for type in node.total_types]
        return Fold(node.combiner, node.terms, totals, node.needed)
    if node.type != F64:
        return node
    if isinstance(node, Element):  # Scratch, or a number from the host.
        return Element(F32, node.buffer, node.offset, node.shape, node.strides)
    if isinstance(node, Literal | Parameter):
        return type(node)(F32, node.number)
    assert isinstance(node, Apply)
    return lanewise(node.op, F32, *node.operands)
