"""The running state of a stage's folds, which both fold schedules share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, reduce
from typing import TypeAlias

from lanewise.backends.cpu.schedules.cursor import Cursor, Kernel, Span, short_row
from lanewise.lang.builder import Builder
from lanewise.lang.exact import narrowest
from lanewise.lang.traverse import find, fingerprint, walk
from lanewise.lang.types import I32, I64, Type, signed
from lanewise.lang.values import Literal, Value, convert, select
from lanewise.lang.vectors import halves, lane_numbers, pick
from lanewise.patterns.elements import Element, Parameter, Position
from lanewise.patterns.folds import BLOCK_LIMIT, SUM, Fold, State, Total, is_folded

# How many terms one lane adds up before its sum moves on to the wider total. Thirty-two float32
# additions stay within about 3e-7.
DEPTH = 32
# Independent registers, to cover the latency of combining.
_CHAINS = 4
_MOST_LANES = 256
_PREFETCH_BYTES = 4096

States: TypeAlias = dict[Fold, State]


class Stage:
    """The folds that `formulas` need, which all run in one pass over the row."""

    def __init__(self, kernel: Kernel, formulas: Sequence[Value]) -> None:
        self.formulas = formulas
        self.totals = find(Total, formulas, is_folded)
        self.folds = list(dict.fromkeys(total.fold for total in self.totals))
        self.terms = [term for fold in self.folds for term in fold.terms]
        self.conditions = [f.needed for f in self.folds]
        self.always_needed = any(isinstance(needed, Literal) for needed in self.conditions)
        self.block_types = {fold: _block_types(fold) for fold in self.folds}
        self.crossing_types = {fold: _crossing_types(fold) for fold in self.folds}

        parts = [type for types in self.block_types.values() for type in types]
        self.lanes = kernel.lanes(self.terms, max((type.bits for type in parts), default=8))
        few = len(parts) <= 2 and self.always_needed and not kernel.shuffles(self.terms)
        self.wide = self.lanes * _CHAINS if few else self.lanes
        rounds = any(f.combiner is SUM and f.terms[0].type.is_float for f in self.folds)
        self.block_columns = self.wide * DEPTH if rounds else self.lanes * BLOCK_LIMIT

    def empty_block(self, lanes: int) -> States:
        return {
            f: f.combiner.start([t.times(lanes) for t in self.block_types[f]]) for f in self.folds
        }

    def empty_totals(self, lanes: int) -> States:
        return {f: f.combiner.start([t.times(lanes) for t in f.total_types]) for f in self.folds}

    def take_in(
        self,
        block: States,
        cursor: Cursor,
        span: Span,
        place: Callable[[Type], Value],
        given: Mapping[Value, Value] | None = None,
    ) -> States:
        """`block` with the span's terms. `place` gives their position within the block."""
        places: dict[Value, Value] = {
            term: place(type)
            for fold in self.folds
            for term, type in zip(fold.terms, self.block_types[fold], strict=True)
            if isinstance(term, Position)
        }
        terms = iter(cursor.evaluate(self.terms, span, {**(given or {}), **places}))
        return {f: f.append(state, tuple(next(terms) for _ in state)) for f, state in block.items()}

    def along(self, cursor: Cursor, start: Value, stop: Value, lanes: int) -> States:
        """Fold one block of a row down to `lanes` lanes, of `crossing_types`."""
        k = cursor.kernel.builder

        def take(block: Accumulators, span: Span) -> None:
            def place(type: Type) -> Value:
                return lane_numbers(type, span.lanes) + convert(span.column - start, type)

            before = block.get()
            block.set(_where_active(span, self.take_in(before, cursor, span, place), before))

        block, done = Accumulators(k, self.empty_block(self.lanes)), start
        if self.wide > self.lanes:
            done = start + ((stop - start) & -self.wide)
            with k.when(done > start):
                chains = Accumulators(k, self.empty_block(self.wide))
                with k.loop(done, start=start, step=self.wide) as column:
                    if cursor.kernel.prefetches:
                        cursor.prefetch(self.terms, Span(column, self.wide), ahead=_PREFETCH_BYTES)
                    take(chains, Span(column, self.wide))
                block.set(narrowed(chains.get(), self.lanes))
        elif channels := self._channels(cursor.kernel):
            done = start + ((stop - start) & -self.lanes)
            block.set(self._along_interleaved(channels, cursor, start, done))
        short_row(k, stop, self.lanes, partial(take, block), done)
        widened = {
            f: tuple(map(convert, s, self.crossing_types[f])) for f, s in block.get().items()
        }
        return narrowed(widened, lanes)

    def _channels(self, kernel: Kernel) -> list[Element]:
        """The interleaved fields of one stream, if each has a fold and those are all alike."""
        found = [find(Element, fold.terms, is_folded) for fold in self.folds]
        if len(found) < 2 or any(len(elements) != 1 for elements in found):
            return []
        channels = [element for (element,) in found]
        index, _ = kernel.place[channels[0]]
        in_order = [(index, field) for field in range(kernel.kinds[index].fields)]
        # Alike means the same nodes but for the element, down to parameters and earlier results.
        shapes = {
            (
                fingerprint([fold]),
                *(
                    id(n)
                    for n in walk([fold], is_folded)
                    if n is not element and (is_folded(n) or isinstance(n, Parameter))
                ),
            )
            for fold, element in zip(self.folds, channels, strict=True)
        }
        return (
            channels if len(shapes) == 1 and [kernel.place[e] for e in channels] == in_order else []
        )

    def _along_interleaved(
        self, channels: Sequence[Element], cursor: Cursor, start: Value, stop: Value
    ) -> States:
        """Fold the channels as they lie in memory, and separate only the sums."""
        k, fold, fields = cursor.kernel.builder, self.folds[0], len(channels)
        first, type = channels[0], channels[0].type.times(self.lanes)
        vectors = [Accumulators(k, {fold: self.empty_block(self.lanes)[fold]}) for _ in channels]
        with k.loop(stop, start=start, step=self.lanes) as column:
            span = Span(column, self.lanes)
            address = (
                cursor.addresses[cursor.kernel.place[first][0]] + column * fields * type.itemsize
            )
            for place, vector in enumerate(vectors):
                raw = k.load(type, address + place * self.lanes * type.itemsize)
                terms = cursor.evaluate(fold.terms, span, {first: raw})
                vector.set({fold: fold.append(vector.get()[fold], tuple(terms))})
        parts = list(zip(*(vector.get()[fold] for vector in vectors), strict=True))
        return {
            fold: tuple(pick(part, range(field, fields * self.lanes, fields)) for part in parts)
            for field, fold in enumerate(self.folds)
        }

    def as_totals(
        self, block: States, cursor: Cursor, strides: Sequence[Value], start: Value | int = 0
    ) -> States:
        """A block in the totals' types. Its places began at `start`, and are `strides` apart."""

        def widen(part: Value, term: Value, type: Type) -> Value:
            if not isinstance(term, Position):
                return convert(part, type)
            index, _ = cursor.kernel.place[term]
            origin = convert(cursor.addresses[index], I64) + start * strides[index]
            return convert(origin, type) + convert(part, type) * convert(strides[index], type)

        return {f: tuple(map(widen, state, f.terms, f.total_types)) for f, state in block.items()}

    def bind(self, totals: States) -> dict[Value, Value]:
        return {total: totals[total.fold][total.part] for total in self.totals}


class Accumulators:
    """`States` in mutable variables."""

    def __init__(self, k: Builder, initial: States) -> None:
        self._variables = {f: [k.variable(part) for part in state] for f, state in initial.items()}

    def get(self) -> States:
        return {f: tuple(v.get() for v in variables) for f, variables in self._variables.items()}

    def set(self, states: States) -> None:
        for fold, state in states.items():
            for variable, part in zip(self._variables[fold], state, strict=True):
                variable.set(part)


class Strip:
    """An array on the stack, padded so that whole vectors can always be used."""

    def __init__(self, k: Builder, type: Type, length: int) -> None:
        self._k, self._type = k, type
        self._address = k.allocate((length + _MOST_LANES) * type.itemsize)

    def get(self, span: Span) -> Value:
        return self._k.load(self._type.times(span.lanes), self._at(span))

    def set(self, span: Span, value: Value) -> None:
        self._k.store(self._at(span), value)

    def _at(self, span: Span) -> Value:
        return self._address + span.column * self._type.itemsize


def combined(a: States, b: States) -> States:
    return {fold: fold.combiner.combine(state, b[fold]) for fold, state in a.items()}


def any_lane(condition: Value, span: Span | None = None) -> Value:
    """Whether `condition` holds anywhere, or anywhere in the active part of `span`."""
    if span:
        condition = condition & active_lanes(span, I32)
    while condition.type.lanes > 1:
        condition = either(halves(condition))
    return condition


def narrowed(states: States, lanes: int) -> States:
    """Combine each state's halves until it has `lanes` lanes."""
    result = {}
    for fold, state in states.items():
        while state[0].type.lanes > lanes:
            state = fold.combiner.combine(*zip(*map(halves, state), strict=True))
        result[fold] = state
    return result


def _where_active(span: Span, new: States, old: States) -> States:
    if span.active is None:
        return new
    return {
        fold: tuple(
            select(active_lanes(span, a.type), a, b) for a, b in zip(state, old[fold], strict=True)
        )
        for fold, state in new.items()
    }


def active_lanes(span: Span, like: Type) -> Value:
    """Compared at the width of `like`, so that the mask needs no repacking to select one."""
    assert span.active is not None
    index = signed(like.bits)
    return lane_numbers(index, span.lanes) < convert(span.active, index)


def either(conditions: Iterable[Value]) -> Value:
    return reduce(Value.__or__, conditions)


def _crossing_types(fold: Fold) -> list[Type]:
    """The types in which lanes are combined. A sum of integers has room for only one lane's."""
    return [
        narrowest(*(bound * _MOST_LANES for bound in type.bounds))
        if fold.combiner is SUM and type.is_integer and type.bits < 32
        else (total if fold.combiner is SUM and type.is_integer else type)
        for type, total in zip(_block_types(fold), fold.total_types, strict=True)
    ]


def _block_types(fold: Fold) -> list[Type]:
    """Within a block a position is small, and as wide as the value that it goes with."""
    place = signed(max(fold.terms[0].type.bits, 16))
    return [place if isinstance(term, Position) else term.type for term in fold.terms]
