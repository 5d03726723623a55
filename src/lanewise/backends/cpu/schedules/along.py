"""Reduce and Rows where the reduced axis is innermost: lanes run along each row."""

from __future__ import annotations

from contextlib import nullcontext

from lanewise.backends.cpu.schedules.accumulate import (
    Accumulators,
    Stage,
    combined,
    either,
)
from lanewise.backends.cpu.schedules.cursor import ONE_COLUMN, Cursor, Kernel
from lanewise.backends.cpu.schedules.grid import Tile
from lanewise.backends.cpu.schedules.row_block import fold_block
from lanewise.backends.cpu.schedules.sweep import sweep
from lanewise.lang.values import Value, minimum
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
        with k.loop(tile.columns, step=stage.block_columns) as start:
            stop = minimum(tile.columns, start + stage.block_columns)
            block = fold_block(stage, plane, start, stop, 1)
            totals.set(
                combined(totals.get(), stage.as_totals(block, plane, kernel.column_strides, start))
            )
    return stage.bind(totals.get())
