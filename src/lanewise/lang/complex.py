"""Complex arithmetic on pairs of real values."""

from __future__ import annotations

from typing import TypeAlias

from lanewise.lang.math import sqrt
from lanewise.lang.values import Operand, Value, maximum, minimum, select


class Complex:
    __slots__ = ("imag", "real")
    __array_ufunc__ = None

    def __init__(self, real: Value, imag: Value) -> None:
        self.real, self.imag = real, imag

    def __add__(self, other: Complex | Operand) -> Complex:
        if isinstance(other, Complex | complex):
            return Complex(self.real + other.real, self.imag + other.imag)
        return Complex(self.real + other, self.imag)

    def __neg__(self) -> Complex:
        return Complex(-self.real, -self.imag)

    def __sub__(self, other: Complex | Operand) -> Complex:
        return self + -other

    def __rsub__(self, other: Operand) -> Complex:
        return -self + other

    def __mul__(self, other: Complex | Operand) -> Complex:
        if isinstance(other, Complex | complex):
            return Complex(
                self.real * other.real - self.imag * other.imag,
                self.real * other.imag + self.imag * other.real,
            )
        return Complex(self.real * other, self.imag * other)

    def __truediv__(self, other: Complex | Operand) -> Complex:
        if isinstance(other, Complex):
            turn, size = other._reciprocal_parts()
            return self * turn / size
        if isinstance(other, complex):
            return self * (1 / other)
        return Complex(self.real / other, self.imag / other)

    def __rtruediv__(self, other: Operand) -> Complex:
        turn, size = self._reciprocal_parts()
        return turn * other / size

    __radd__ = __add__
    __rmul__ = __mul__

    def __abs__(self) -> Value:
        real, imag = abs(self.real), abs(self.imag)
        large, small = maximum(real, imag), minimum(real, imag)
        ratio = select(small == large, 1, small / large)
        return large * sqrt(1 + ratio * ratio)

    def conjugate(self) -> Complex:
        return Complex(self.real, -self.imag)

    def _reciprocal_parts(self) -> tuple[Complex, Value]:
        """1 / self as turn / size, with no square that could overflow (Smith's method)."""
        wide = abs(self.real) >= abs(self.imag)
        large, small = select(wide, self.real, self.imag), select(wide, self.imag, self.real)
        ratio = select(large == 0, 0, small / large)
        return Complex(select(wide, 1, ratio), -select(wide, ratio, 1)), large + small * ratio


Number: TypeAlias = Value | Complex


def parts(number: Number) -> tuple[Value, ...]:
    return (number.real, number.imag) if isinstance(number, Complex) else (number,)


def from_parts(values: tuple[Value, ...] | list[Value]) -> Number:
    return Complex(*values) if len(values) == 2 else values[0]
