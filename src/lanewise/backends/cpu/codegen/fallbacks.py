"""Operations that baseline x86-64 lacks, in terms of ones that it has.

Left to LLVM, each would become a library call per lane.
"""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.backends.cpu.targets import Target
from lanewise.lang.math import copy_sign
from lanewise.lang.traverse import rewrite
from lanewise.lang.types import F32, I32, U16
from lanewise.lang.values import Apply, Literal, Op, Value, bitcast, convert, select


def legalize(roots: Sequence[Value], target: Target) -> list[Value]:
    missing = ({} if target.rounds else _ROUNDING) | ({} if target.converts_half else _HALF)

    def replace(node: Value) -> Value:
        if isinstance(node, Apply) and node.op in missing:
            return missing[node.op](*node.operands)
        return node

    return rewrite(roots, replace) if missing else list(roots)


def _round(x: Value) -> Value:
    all_whole = 2.0**x.type.fraction_bits
    return select(abs(x) < all_whole, copy_sign(abs(x) + all_whole - all_whole, x), x)


def _floor(x: Value) -> Value:
    nearest = _round(x)
    return select(nearest > x, nearest - 1, nearest)


def _truncate(x: Value) -> Value:
    return copy_sign(_floor(abs(x)), x)


_EXPONENT_SHIFT = (127 - 15) << 23
_HALF_INFINITY = 0x7C00
_LEAST_NORMAL_HALF = 0x0400


def _from_half(half: Value) -> Value:
    bits = convert(half, I32)
    size = bits & 0x7FFF
    normal = (size << 13) + select(
        size >= _HALF_INFINITY, _word(2 * _EXPONENT_SHIFT), _EXPONENT_SHIFT
    )
    magnitude = select(
        size < _LEAST_NORMAL_HALF, convert(size, F32) * 2.0**-24, bitcast(normal, F32)
    )
    return copy_sign(magnitude, bitcast(bits << 16, F32))


def _to_half(x: Value) -> Value:
    size = abs(x)
    bits = bitcast(size, I32)
    normal = (bits - _EXPONENT_SHIFT + 0xFFF + ((bits >> 13) & 1)) >> 13
    # Beside 0.5, a float32's last place is worth that of a subnormal float16.
    subnormal = bitcast(size + 0.5, I32) - bitcast(Literal(F32, 0.5), I32)
    beyond = select(x == x, _word(_HALF_INFINITY), 0x7E00)
    magnitude = select(size < 2.0**-14, subnormal, select(size < 2.0**16, normal, beyond))
    return convert(magnitude | ((bitcast(x, I32) >> 16) & 0x8000), U16)


def _word(number: int) -> Value:
    return Literal(I32, number)


_ROUNDING = {Op.ROUND: _round, Op.FLOOR: _floor, Op.TRUNCATE: _truncate}
_HALF = {Op.FROM_HALF: _from_half, Op.TO_HALF: _to_half}
