"""Reduce and Rows along short rows, where finishing a row would cost more than reading it.

Rows go in batches of one for each lane. Each is folded to a vector, those vectors are transposed
as they are combined, and the batch's totals are finished together.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

from lanewise.backends.cpu.schedules.accumulate import (
    Accumulators,
    Stage,
    States,
    Strip,
    any_lane,
    either,
)
from lanewise.backends.cpu.schedules.cursor import ONE_COLUMN, Cursor, Kernel, Span
from lanewise.backends.cpu.schedules.row_block import fold_block
from lanewise.backends.cpu.schedules.sweep import sweep
from lanewise.lang.types import I64
from lanewise.lang.values import Literal, Value, minimum
from lanewise.lang.vectors import Shuffle
from lanewise.patterns.folds import Fold, State
from lanewise.patterns.work import Rows, stages

MOST_ROWS = 16


def trace_batched(kernel: Kernel) -> None:
    pattern, k = kernel.pattern, kernel.builder
    if isinstance(pattern, Rows):
        groups: Sequence[Sequence[Value]] = stages(pattern)
        steps = [Stage(kernel, [value.operands[0] for value in group]) for group in groups]
    else:
        groups = [[store.value for store in pattern.stores]]
        steps = [Stage(kernel, groups[0])]
    size = min(MOST_ROWS, *(stage.lanes for stage in steps))

    with kernel.tiles() as tile, k.loop(tile.rows, step=size) as first:
        rows = Span(Literal(I64, 0), size, minimum(tile.rows - first, size))
        batch = _Batch(Cursor(kernel, tile.addresses).below(first), rows, tile.columns)
        for names, stage in zip(groups, steps, strict=True):
            batch.finish(names, stage)
        with batch.each_row() as (_, cursor):
            if isinstance(pattern, Rows):
                sweep(cursor, pattern.stores, tile.columns)
            else:
                cursor.store(pattern.stores, ONE_COLUMN)


class _Batch:
    def __init__(self, cursor: Cursor, rows: Span, columns: Value) -> None:
        self.cursor, self.rows, self.columns = cursor, rows, columns
        self.k = cursor.kernel.builder
        self.finished: dict[Value, Value] = {}  # A lane for each row.
        self._strips: dict[Value, Strip] = {}

    def finish(self, names: Sequence[Value], stage: Stage) -> None:
        totals = stage.bind(self._fold(stage)) if stage.folds else {}
        values = self.cursor.evaluate(stage.formulas, self.rows, self.finished | totals)
        for name, value in zip(names, values, strict=True):
            self.finished[name] = value
            self._strips[name] = Strip(self.k, name.type, self.rows.lanes)
            self._strips[name].set(self.rows, value)

    @contextmanager
    def each_row(self) -> Iterator[tuple[Value, Cursor]]:
        assert self.rows.active is not None
        with self.k.loop(self.rows.active) as row:
            cursor = self.cursor.below(row)
            cursor.known.update((n, strip.get(Span(row, 1))) for n, strip in self._strips.items())
            yield row, cursor

    def _fold(self, stage: Stage) -> States:
        k, size = self.k, self.rows.lanes
        totals = Accumulators(k, stage.empty_totals(size))
        needed = either(self.cursor.evaluate(stage.conditions, self.rows, self.finished))
        with nullcontext() if stage.always_needed else k.when(any_lane(needed, self.rows)):
            parked = {
                f: [Strip(k, t, size * size) for t in stage.crossing_types[f]] for f in stage.folds
            }
            with self.each_row() as (row, cursor):
                whole_row = cursor.preload(stage.terms), Literal(I64, 0), self.columns
                for fold, state in fold_block(stage, *whole_row, size).items():
                    for strip, part in zip(parked[fold], state, strict=True):
                        strip.set(Span(row * size, size), part)
            spans = [Span(Literal(I64, row * size), size) for row in range(size)]
            block = {
                fold: _transposed(fold, [tuple(s.get(span) for s in strips) for span in spans])
                for fold, strips in parked.items()
            }
            totals.set(stage.as_totals(block, self.cursor, self.cursor.kernel.column_strides))
        return totals.get()


def _transposed(fold: Fold, rows: Sequence[State]) -> State:
    """One state whose lane `i` combines all the lanes of `rows[i]`."""
    lanes = len(rows)
    while len(rows) > 1:
        pairs = [list(zip(a, b, strict=True)) for a, b in zip(rows[::2], rows[1::2], strict=True)]
        rows = [
            fold.combiner.combine(
                tuple(Shuffle(part, range(0, 2 * lanes, 2)) for part in pair),
                tuple(Shuffle(part, range(1, 2 * lanes, 2)) for part in pair),
            )
            for pair in pairs
        ]
    return rows[0]
