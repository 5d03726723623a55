"""Integers of more than 64 bits, which C lacks, as lists of 32-bit limbs, the lowest first.

A limb is held in 64 bits, which leaves room for its carries and products.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from lanewise.lang.traverse import walk
from lanewise.lang.types import I64, U64, Type
from lanewise.lang.values import Apply, KernelError, Literal, Op, Value, apply, convert, select

Limbs: TypeAlias = list[Value]

_BITS = 32
_MASK = 2**_BITS - 1
_ZERO = Literal(U64, 0)


def without_wide_integers(roots: Sequence[Value]) -> list[Value]:
    nodes = walk(roots)
    if not any(map(_is_wide, nodes)):
        return list(roots)
    narrow: dict[Value, Value] = {}
    wide: dict[Value, Limbs] = {}
    for node in nodes:
        plain = [narrow[operand] for operand in node.operands if operand in narrow]
        limbs = [wide[operand] for operand in node.operands if operand in wide]
        if _is_wide(node):
            wide[node] = _wide_result(node, plain, limbs)
        elif limbs:
            narrow[node] = _narrow_result(node, *limbs)
        else:
            narrow[node] = node.rebuild(plain) if plain else node
    return [narrow[root] for root in roots]


def _is_wide(node: Value) -> bool:
    return node.type.bits > 64


def _wide_result(node: Value, plain: Sequence[Value], operands: Sequence[Limbs]) -> Limbs:
    count, source = node.type.bits // _BITS, node.operands[0].type if node.operands else node.type
    if isinstance(node, Literal):
        return [Literal(U64, int(node.number) >> _BITS * i & _MASK) for i in range(count)]
    assert isinstance(node, Apply)
    if node.op is Op.CONVERT:
        limbs = operands[0] if operands else _split(plain[0])
        return (limbs + [_fill(limbs, source)] * count)[:count]
    a, b = operands[0], operands[-1]
    match node.op:
        case Op.ADD:
            return _add(a, b)
        case Op.SUBTRACT:
            return _add(a, _negate(b))
        case Op.MULTIPLY:
            return _multiply(a, b)
        case Op.NEGATE:
            return _negate(a)
        case Op.ABS:
            return _select(_fill(a, source) != 0, _negate(a), a)
        case Op.MINIMUM:
            return _select(_less(b, a, source), b, a)
        case Op.MAXIMUM:
            return _select(_less(a, b, source), b, a)
        case Op.SELECT:
            return _select(plain[0], a, b)
        case Op.AND | Op.OR | Op.XOR:
            return [apply(node.op, x, y) for x, y in zip(a, b, strict=True)]
        case Op.SHIFT_RIGHT:
            return _shift_right(a, b[0], _fill(a, source))
        case Op.SHIFT_LEFT:
            power = [
                select(b[0] >> 5 == i, Literal(U64, 1) << (b[0] & 31), 0) for i in range(count)
            ]
            return _multiply(a, power)
        case Op.DIVIDE if isinstance(node.operands[1], Literal) and not source.is_signed:
            return _divide(a, int(node.operands[1].number))
    raise KernelError(f"{node.op} of {node.type} has no form on a GPU")


def _narrow_result(node: Value, a: Limbs, b: Sequence[Value] = ()) -> Value:
    assert isinstance(node, Apply)
    source = node.operands[0].type
    if node.op is Op.CONVERT:
        return convert(a[0] | a[1] << _BITS, node.type)
    if node.op is Op.LESS:
        return _less(a, b, source)
    if node.op is Op.LESS_EQUAL:
        return ~_less(b, a, source)
    differs = _less(a, b, source) | _less(b, a, source)
    return differs if node.op is Op.NOT_EQUAL else ~differs


def _split(value: Value) -> Limbs:
    bits = convert(convert(value, I64 if value.type.is_signed else U64), U64)
    return [bits & _MASK, bits >> _BITS]


def _fill(limbs: Limbs, type: Type) -> Value:
    """The limb that would extend this number."""
    return (limbs[-1] >> _BITS - 1) * _MASK if type.is_signed else _ZERO


def _add(a: Limbs, b: Limbs, carry: Value = _ZERO) -> Limbs:
    result = []
    for x, y in zip(a, b, strict=True):
        total = x + y + carry
        result.append(total & _MASK)
        carry = total >> _BITS
    return result


def _negate(a: Limbs) -> Limbs:
    return _add([limb ^ _MASK for limb in a], [_ZERO] * len(a), Literal(U64, 1))


def _multiply(a: Limbs, b: Limbs) -> Limbs:
    result: Limbs = [_ZERO] * len(a)
    for i, x in enumerate(a):
        carry: Value = _ZERO
        for j, y in enumerate(b[: len(a) - i]):
            total = x * y + result[i + j] + carry
            result[i + j], carry = total & _MASK, total >> _BITS
    return result


def _divide(a: Limbs, divisor: int) -> Limbs:
    result: Limbs = []
    rest: Value = _ZERO
    for limb in reversed(a):
        part = rest << _BITS | limb
        result.insert(0, part / divisor)
        rest = part % divisor
    return result


def _shift_right(a: Limbs, places: Value, fill: Value) -> Limbs:
    moved = a
    for whole in range(1, len(a)):
        moved = _select(places >> 5 == whole, a[whole:] + [fill] * whole, moved)
    pairs = zip(moved, [*moved[1:], fill], strict=True)
    return [(high << _BITS | low) >> (places & 31) & _MASK for low, high in pairs]


def _less(a: Sequence[Value], b: Sequence[Value], type: Type) -> Value:
    # Flipping the sign bit orders signed numbers as unsigned ones.
    sign = type.is_signed << _BITS - 1
    pairs = [*zip(a[:-1], b[:-1], strict=True), (a[-1] ^ sign, b[-1] ^ sign)]
    less = pairs[0][0] < pairs[0][1]
    for x, y in pairs[1:]:
        less = (x < y) | ((x == y) & less)
    return less


def _select(condition: Value, a: Limbs, b: Limbs) -> Limbs:
    return [select(condition, x, y) for x, y in zip(a, b, strict=True)]
