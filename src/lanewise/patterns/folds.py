"""Folds: an identity and a way to combine, over a state of one or more values.

A fold has two levels. Terms are combined in their own type within a block, and blocks in the type
of the totals, which may be wider. An integer type need only hold a sum of `BLOCK_LIMIT` terms.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple, TypeAlias

from lanewise.lang.complex import from_parts, parts
from lanewise.lang.types import BOOL, Type
from lanewise.lang.values import Literal, Value, maximum, minimum, select
from lanewise.patterns.elements import Position

BLOCK_LIMIT = 256

State: TypeAlias = tuple[Value, ...]


class Combiner(NamedTuple):
    name: str
    identity: Callable[[Type, int], float]  # From the type and place of one part of the state.
    combine: Callable[[State, State], State]
    # A cheaper `combine` for when the second state's terms all come after the first's.
    append: Callable[[State, State], State] | None = None

    def start(self, types: Sequence[Type]) -> State:
        return tuple(Literal(type, self.identity(type, part)) for part, type in enumerate(types))


def _least(type: Type) -> float:
    return -math.inf if type.is_float else type.bounds[0]


def _greatest(type: Type) -> float:
    return math.inf if type.is_float else type.bounds[1]


def _locating(
    name: str,
    worst: Callable[[Type], float],
    best: Callable[[Value, Value], Value],
    holds: Callable[[Value, Value], Value],
) -> Combiner:
    """Finds (value, position). NaN beats every number, and the first of equals wins."""

    def beats(challenger: State, holder: State) -> Value:
        return ~holds(holder[0], challenger[0]) & (holder[0] == holder[0])

    # The value does not wait for the comparisons, which keeps them out of a loop's critical path.
    def append(a: State, b: State) -> State:
        return best(a[0], b[0]), select(beats(b, a), b[1], a[1])

    def combine(a: State, b: State) -> State:
        second = beats(b, a) | (~beats(a, b) & (b[1] < a[1]))
        return best(a[0], b[0]), select(second, b[1], a[1])

    # The identity only survives when every term equals it, and then position 0 is right.
    return Combiner(name, lambda type, part: 0 if part else worst(type), combine, append)


SUM = Combiner("sum", lambda type, part: 0, lambda a, b: tuple(map(Value.__add__, a, b)))
PRODUCT = Combiner(
    "product", lambda type, part: 1 - part, lambda a, b: parts(from_parts(a) * from_parts(b))
)
MINIMUM = Combiner("min", lambda type, part: _greatest(type), lambda a, b: (minimum(*a, *b),))
MAXIMUM = Combiner("max", lambda type, part: _least(type), lambda a, b: (maximum(*a, *b),))
ARGMIN = _locating("argmin", _greatest, minimum, Value.__le__)
ARGMAX = _locating("argmax", _least, maximum, Value.__ge__)


class Fold(Value):
    """Combines `terms` over the reduced axes. Its totals are arbitrary where not `needed`."""

    __slots__ = ("combiner", "total_types")

    def __init__(
        self, combiner: Combiner, terms: Sequence[Value], totals: Sequence[Type], needed: Value
    ) -> None:
        super().__init__(BOOL, (*terms, needed))
        self.combiner, self.total_types = combiner, tuple(totals)

    @property
    def terms(self) -> State:
        return self.operands[:-1]

    @property
    def needed(self) -> Value:
        return self.operands[-1]

    @property
    def totals(self) -> State:
        return tuple(Total(self, part) for part in range(len(self.total_types)))

    def append(self, state: State, terms: State) -> State:
        """`state` with the next terms along one axis."""
        in_order = isinstance(self.terms[-1], Position) and self.combiner.append
        return (in_order or self.combiner.combine)(state, terms)

    @property
    def label(self) -> Hashable:
        return self.combiner.name, self.total_types

    def rebuild(self, operands: Sequence[Value]) -> Value:
        return Fold(self.combiner, operands[:-1], self.total_types, operands[-1])


class Total(Value):
    """One part of a fold's final state."""

    __slots__ = ("fold", "part")

    def __init__(self, fold: Fold, part: int) -> None:
        super().__init__(fold.total_types[part], (fold,))
        self.fold, self.part = fold, part

    @property
    def label(self) -> Hashable:
        return self.part

    def rebuild(self, operands: Sequence[Value]) -> Value:
        (fold,) = operands
        assert isinstance(fold, Fold)
        return Total(fold, self.part)


class PerRow(Value):
    """Marks a value that is worked out once for a row, for later folds and the map to use."""

    __slots__ = ()

    def __init__(self, value: Value) -> None:
        super().__init__(value.type, (value,))

    def rebuild(self, operands: Sequence[Value]) -> Value:
        return PerRow(*operands)


class Accumulated(Value):
    """What a Contract or Window has combined for one result. A schedule may hang operands on it."""

    __slots__ = ()

    def rebuild(self, operands: Sequence[Value]) -> Value:
        return Accumulated(self.type, tuple(operands))


def fold(
    combiner: Combiner, *terms: Value, total: Type | None = None, needed: Value | None = None
) -> State:
    """The totals of `terms`, in the type `total` or else their own."""
    types = [total or term.type for term in terms]
    return Fold(combiner, terms, types, Literal(BOOL, 1) if needed is None else needed).totals


def is_folded(node: Value) -> bool:
    """Whether a schedule supplies this node's value, having looped for it."""
    return isinstance(node, Total | PerRow | Accumulated)
