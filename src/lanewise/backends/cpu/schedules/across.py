"""Reduce and Rows where a kept axis is innermost: each lane folds a column of its own.

Totals wait on the stack for a strip of columns. A few rows at a time are folded in registers and
added to them, so memory is still read in long runs.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial

from lanewise.backends.cpu.schedules.accumulate import (
    Accumulators,
    Stage,
    States,
    Strip,
    active_lanes,
    any_lane,
    combined,
    either,
)
from lanewise.backends.cpu.schedules.cursor import Cursor, Kernel, Span
from lanewise.backends.cpu.schedules.grid import Tile
from lanewise.backends.cpu.schedules.sweep import sweep
from lanewise.backends.planning.nest import Nest
from lanewise.lang.traverse import find
from lanewise.lang.types import BOOL, I32
from lanewise.lang.values import Literal, Value, convert, minimum
from lanewise.patterns.elements import roots
from lanewise.patterns.folds import Fold, PerRow, is_folded
from lanewise.patterns.work import Rows, stages

_STACK_BYTES = 32 * 1024
_PREFETCH_BYTES = 1024


def widest_strip(nest: Nest) -> int:
    """The most columns whose totals and per-row values fit on the stack."""
    types = [type for node in nest.nodes if isinstance(node, Fold) for type in node.total_types]
    types += [node.type for node in nest.nodes if isinstance(node, PerRow)]
    fitting = _STACK_BYTES // sum(type.itemsize for type in types)
    return 1 << fitting.bit_length() - 1


def trace_across(kernel: Kernel) -> None:
    with kernel.tiles() as tile:
        _Across(kernel, tile).trace()


class _Across:
    def __init__(self, kernel: Kernel, tile: Tile) -> None:
        self.kernel, self.k, self.tile = kernel, kernel.builder, tile
        self.cursor = Cursor(kernel, tile.addresses)
        self.width = widest_strip(kernel.nest)
        self.per_row: dict[Value, Strip] = {}
        self.totals: dict[Fold, list[Strip]] = {}

    def trace(self) -> None:
        kernel, tile, pattern = self.kernel, self.tile, self.kernel.pattern
        if not isinstance(pattern, Rows):
            stage = self._fold([store.value for store in pattern.stores])
            sweep(self.cursor, pattern.stores, tile.columns, lambda span: self._folded(stage, span))
            return
        for wanted in stages(pattern):
            self._keep(wanted, self._fold([value.operands[0] for value in wanted]))
        formulas = roots(pattern.stores)
        with kernel.planes(tile, tile.addresses) as addresses, self.k.loop(tile.rows) as row:
            cursor = Cursor(kernel, addresses).below(row)
            sweep(cursor, pattern.stores, tile.columns, lambda span: self._kept(formulas, span))

    def _fold(self, formulas: Sequence[Value]) -> Stage:
        kernel, k, tile = self.kernel, self.k, self.tile
        stage = Stage(kernel, formulas)
        if not stage.folds:
            return stage
        for fold in stage.folds:
            self.totals[fold] = [Strip(k, type, self.width) for type in fold.total_types]
        depth, started = kernel.header.depth, k.variable(Literal(BOOL, 0))
        with (
            nullcontext() if stage.always_needed else k.when(self._any_column_needs(stage)),
            kernel.planes(tile, tile.addresses) as addresses,
            k.loop(tile.rows, step=depth) as first,
        ):
            cursor, rows = Cursor(kernel, addresses).below(first), minimum(tile.rows - first, depth)
            fold_block = partial(self._fold_block, stage, cursor, rows, started.get())
            with k.loop(whole := tile.columns & -stage.wide, step=stage.wide) as column:
                fold_block(Span(column, stage.wide))
            with k.loop(tile.columns, start=whole, step=stage.lanes) as column:
                fold_block(self._partial(column, stage.lanes))
            started.set(1)
        return stage

    def _fold_block(
        self, stage: Stage, cursor: Cursor, rows: Value, started: Value, span: Span
    ) -> None:
        k = self.k
        block, kept = Accumulators(k, stage.empty_block(span.lanes)), self._kept(stage.terms, span)
        with k.loop(rows) as row:
            if self.kernel.prefetches and span.active is None:
                cursor.below(row).prefetch(stage.terms, span, ahead=_PREFETCH_BYTES)
            place = partial(convert, row)
            block.set(stage.take_in(block.get(), cursor.below(row), span, place, kept))
        finished = stage.as_totals(block.get(), cursor, self.kernel.row_strides)
        totals = Accumulators(k, finished)
        with k.when(started):
            totals.set(combined(self._get_totals(stage, span), finished))
        for fold, state in totals.get().items():
            for strip, part in zip(self.totals[fold], state, strict=True):
                strip.set(span, part)

    def _any_column_needs(self, stage: Stage) -> Value:
        k = self.k
        found = k.variable(Literal(BOOL.times(stage.lanes), 0))
        with k.loop(self.tile.columns, step=stage.lanes) as column:
            span = self._partial(column, stage.lanes)
            needed = self.cursor.evaluate(
                stage.conditions, span, self._kept(stage.conditions, span)
            )
            found.set(found.get() | (either(needed) & active_lanes(span, I32)))
        return any_lane(found.get())

    def _keep(self, wanted: Sequence[PerRow], stage: Stage) -> None:
        lanes = self.kernel.lanes(stage.formulas, max(value.type.bits for value in wanted))
        self.per_row.update((value, Strip(self.k, value.type, self.width)) for value in wanted)
        with self.k.loop(self.tile.columns, step=lanes) as column:
            span = self._partial(column, lanes)
            values = self.cursor.evaluate(stage.formulas, span, self._folded(stage, span))
            for name, value in zip(wanted, values, strict=True):
                self.per_row[name].set(span, value)

    def _partial(self, column: Value, lanes: int) -> Span:
        return Span(column, lanes, minimum(self.tile.columns - column, lanes))

    def _folded(self, stage: Stage, span: Span) -> dict[Value, Value]:
        return stage.bind(self._get_totals(stage, span)) | self._kept(stage.formulas, span)

    def _kept(self, formulas: Sequence[Value], span: Span) -> dict[Value, Value]:
        return {value: self.per_row[value].get(span) for value in find(PerRow, formulas, is_folded)}

    def _get_totals(self, stage: Stage, span: Span) -> States:
        return {fold: tuple(strip.get(span) for strip in self.totals[fold]) for fold in stage.folds}
