"""Reduce and Rows where the reduced axis is innermost: lanes run along each row."""

from __future__ import annotations

from contextlib import nullcontext

from lanewise.backends.cpu.schedules.accumulate import (
    DEPTH,
    Accumulators,
    Stage,
    either,
    narrowed,
    where_active,
)
from lanewise.backends.cpu.schedules.cursor import ONE_COLUMN, Cursor, Kernel, Span
from lanewise.backends.cpu.schedules.grid import Tile
from lanewise.backends.cpu.schedules.sweep import sweep
from lanewise.lang.types import Type
from lanewise.lang.values import Value, convert, minimum
from lanewise.lang.vectors import lane_numbers
from lanewise.patterns.elements import Position
from lanewise.patterns.work import Rows, stages


def trace_along(kernel: Kernel) -> None:
    pattern = kernel.pattern
    with kernel.tiles() as tile, kernel.builder.loop(tile.rows) as row:
        cursor = Cursor(kernel, tile.addresses).below(row)
        if not isinstance(pattern, Rows):
            stage = Stage(kernel, [store.value for store in pattern.stores])
            cursor.store(pattern.stores, ONE_COLUMN, _fold_row(stage, cursor, tile))
            return
        for wanted in stages(pattern):
            stage = Stage(kernel, [value.operands[0] for value in wanted])
            values = cursor.evaluate(stage.formulas, ONE_COLUMN, _fold_row(stage, cursor, tile))
            cursor.known.update(zip(wanted, values, strict=True))
        with kernel.planes(tile, cursor.addresses) as addresses:
            sweep(Cursor(kernel, addresses, cursor.known), pattern.stores, tile.columns)


def _fold_row(stage: Stage, cursor: Cursor, tile: Tile) -> dict[Value, Value]:
    if not stage.folds:
        return {}
    kernel, k = cursor.kernel, cursor.kernel.builder
    totals = Accumulators(k, stage.empty_totals(1))
    needed = either(cursor.evaluate(stage.conditions, ONE_COLUMN))
    with (
        nullcontext() if stage.always_needed else k.when(needed),
        kernel.planes(tile, cursor.addresses) as addresses,
    ):
        plane = Cursor(kernel, addresses, cursor.known).preload(stage.terms)
        with k.loop(tile.columns, step=DEPTH * stage.wide) as start:
            _fold_block(
                stage, plane, start, minimum(tile.columns, start + DEPTH * stage.wide), totals
            )
    return stage.bind(totals.get())


def _fold_block(
    stage: Stage, cursor: Cursor, start: Value, stop: Value, totals: Accumulators
) -> None:
    kernel, k = cursor.kernel, cursor.kernel.builder

    def take_in(block: Accumulators, span: Span) -> None:
        def place(type: Type) -> Value:
            return lane_numbers(type, span.lanes) + convert(span.column - start, type)

        before = block.get()
        block.set(where_active(span, stage.take_in(before, cursor, span, place), before))

    whole = start + ((stop - start) & -stage.wide)
    block = Accumulators(k, stage.empty_block(stage.wide))
    with k.loop(whole, start=start, step=stage.wide) as column:
        take_in(block, Span(column, stage.wide))
    block = Accumulators(k, narrowed(block.get(), stage.lanes))
    with k.loop(stop, start=whole, step=stage.lanes) as column:
        take_in(block, Span(column, stage.lanes, minimum(stop - column, stage.lanes)))

    def locate(position: Position, place: Value) -> Value:
        stride = kernel.column_strides[kernel.place[position][0]]
        return cursor.position(position) + (start + place) * stride

    totals.set(stage.add_block(totals.get(), narrowed(block.get(), 1), locate))
