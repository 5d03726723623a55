"""The three transforms of F(side, 3), from polynomials evaluated at 0, at pairs ±p and at infinity.

A tile of results is `outputs(inputs(patch) * weights(taps))`, with products taken place by place.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from lanewise.lang.values import Value, multiply_add

Line = Sequence[Value]


class Winograd(NamedTuple):
    points: tuple[float, ...]

    @property
    def side(self) -> int:
        """Of a tile of results."""
        return 2 * len(self.points)

    @property
    def patch(self) -> int:
        """The side of the source under a tile, and of everything that is transformed."""
        return self.side + 2

    def inputs(self, line: Line) -> list[Value]:
        """Each is `line` weighted by the polynomial that is zero at every other point."""
        everywhere = _with_roots([point**2 for point in self.points])
        result = [_weighted(everywhere, line[0::2])]
        for point in self.points:
            elsewhere = _with_roots([other**2 for other in self.points if other != point])
            even, odd = _weighted(elsewhere, line[2::2]), _weighted(elsewhere, line[1:-1:2])
            result += [_weighted((sign * point, 1), (odd, even)) for sign in (1, -1)]
        return [*result, _weighted(everywhere, line[1::2])]

    def weights(self, taps: Line) -> list[Value]:
        """The taps' polynomial at each point, over what `inputs` has for that point."""
        result = [taps[0] * (1 / math.prod(-(point**2) for point in self.points))]
        for point in self.points:
            gaps = math.prod(point**2 - other**2 for other in self.points if other != point)
            scale = 1 / (2 * point**2 * gaps)
            even = _weighted((scale * point**2, scale), (taps[2], taps[0]))
            result += [multiply_add(taps[1], sign * scale * point, even) for sign in (1, -1)]
        return [*result, taps[2]]

    def outputs(self, line: Line) -> list[Value]:
        pairs = list(zip(line[1:-1:2], line[2:-1:2], strict=True))
        result = []
        for power in range(self.side):
            factors = [point**power for point in self.points]
            terms = [plus - minus if power % 2 else plus + minus for plus, minus in pairs]
            if power in (0, self.side - 1):  # Zero adds only to the first, infinity to the last.
                factors.append(1)
                terms.append(line[-1] if power else line[0])
            result.append(_weighted(factors, terms))
        return result


# These points lose about a quarter as much to rounding as the textbook's 1 and 2.
F2, F4 = Winograd((1,)), Winograd((0.625, 1.5))


def both_ways(transform: Callable[[Line], Line], square: Sequence[Line]) -> list[Line]:
    """Along each row, then along each column. The result is a list of columns."""
    return [transform(column) for column in zip(*map(transform, square), strict=True)]


def _with_roots(roots: Sequence[float]) -> list[float]:
    """The coefficients, lowest first, of the monic polynomial with these roots."""
    coefficients = [1.0]
    for root in roots:
        pairs = zip([0, *coefficients], [*coefficients, 0], strict=True)
        coefficients = [lower - root * same for lower, same in pairs]
    return coefficients


def _weighted(factors: Sequence[float], values: Line) -> Value:
    (factor, total), *rest = list(zip(factors, values, strict=True))[::-1]
    total = total if factor == 1 else total * factor
    for factor, value in rest:
        total = multiply_add(value, factor, total)
    return total
