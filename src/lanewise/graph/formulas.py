"""Element-wise steps that exporters write, and that passes look for."""

from __future__ import annotations

from lanewise import math
from lanewise.lang.values import Value
from lanewise.ops.elementwise import elementwise


@elementwise
def erf(x: Value) -> Value:
    return math.erf(x)


@elementwise
def nan_to_zero(x: Value) -> Value:
    return math.where(x == x, x, 0)
