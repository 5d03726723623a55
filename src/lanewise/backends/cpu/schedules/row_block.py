"""Folds one block of a row, with lanes running along it."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import partial

from lanewise.backends.cpu.schedules.accumulate import (
    Accumulators,
    Stage,
    States,
    active_lanes,
    narrowed,
)
from lanewise.backends.cpu.schedules.cursor import Cursor, Kernel, Span, short_row
from lanewise.lang.traverse import find, fingerprint, walk
from lanewise.lang.types import Type
from lanewise.lang.values import Value, convert, select
from lanewise.lang.vectors import lane_numbers, pick
from lanewise.patterns.elements import Element, Parameter
from lanewise.patterns.folds import Fold, is_folded

_PREFETCH_BYTES = 4096


def fold_block(stage: Stage, cursor: Cursor, start: Value, stop: Value, lanes: int) -> States:
    """The columns from `start` to `stop`, as `lanes` lanes of the stage's `crossing_types`."""
    k, take = cursor.kernel.builder, partial(_take, stage, cursor, start)
    block, done = Accumulators(k, stage.empty_block(stage.lanes)), start
    if stage.wide > stage.lanes:
        done = start + ((stop - start) & -stage.wide)
        with k.when(done > start):
            chains = Accumulators(k, stage.empty_block(stage.wide))
            with k.loop(done, start=start, step=stage.wide) as column:
                if cursor.kernel.prefetches:
                    cursor.prefetch(stage.terms, Span(column, stage.wide), ahead=_PREFETCH_BYTES)
                take(chains, Span(column, stage.wide))
            block.set(narrowed(chains.get(), stage.lanes))
    elif channels := _channels(stage, cursor.kernel):
        done = start + ((stop - start) & -stage.lanes)
        block.set(_fold_interleaved(stage, channels, cursor, start, done))
    short_row(k, stop, stage.lanes, partial(take, block), done)
    widened = {f: tuple(map(convert, s, stage.crossing_types[f])) for f, s in block.get().items()}
    return narrowed(widened, lanes)


def _take(stage: Stage, cursor: Cursor, start: Value, block: Accumulators, span: Span) -> None:
    def place(type: Type) -> Value:
        return lane_numbers(type, span.lanes) + convert(span.column - start, type)

    def where_active(new: Value, old: Value) -> Value:
        return new if span.active is None else select(active_lanes(span, new.type), new, old)

    before = block.get()
    after = stage.take_in(before, cursor, span, place)
    block.set({fold: tuple(map(where_active, after[fold], before[fold])) for fold in after})


def _channels(stage: Stage, kernel: Kernel) -> list[Element]:
    """The interleaved fields of one stream, if each has a fold and those are all alike."""
    found = [find(Element, fold.terms, is_folded) for fold in stage.folds]
    if len(found) < 2 or any(len(elements) != 1 for elements in found):
        return []
    channels = [element for (element,) in found]
    index, _ = kernel.place[channels[0]]
    in_order = [(index, field) for field in range(kernel.kinds[index].fields)]
    are_alike = len(set(map(_but_for_elements, stage.folds))) == 1
    return channels if are_alike and [kernel.place[e] for e in channels] == in_order else []


def _but_for_elements(fold: Fold) -> Hashable:
    """A fold's structure, and which parameters and earlier results it uses."""
    inputs = [n for n in walk([fold], is_folded) if is_folded(n) or isinstance(n, Parameter)]
    return fingerprint([fold]), *map(id, inputs)


def _fold_interleaved(
    stage: Stage, channels: Sequence[Element], cursor: Cursor, start: Value, stop: Value
) -> States:
    """Fold the channels as they lie in memory, and separate only the results."""
    k, fold, fields = cursor.kernel.builder, stage.folds[0], len(channels)
    first, type = channels[0], channels[0].type.times(stage.lanes)
    row = cursor.addresses[cursor.kernel.place[first][0]]
    vectors = [Accumulators(k, {fold: stage.empty_block(stage.lanes)[fold]}) for _ in channels]
    with k.loop(stop, start=start, step=stage.lanes) as column:
        address = row + column * fields * type.itemsize
        for place, vector in enumerate(vectors):
            raw = k.load(type, address + place * stage.lanes * type.itemsize)
            terms = cursor.evaluate(fold.terms, Span(column, stage.lanes), {first: raw})
            vector.set({fold: fold.append(vector.get()[fold], tuple(terms))})
    parts = list(zip(*(vector.get()[fold] for vector in vectors), strict=True))
    return {
        fold: tuple(pick(part, range(field, fields * stage.lanes, fields)) for part in parts)
        for field, fold in enumerate(stage.folds)
    }
