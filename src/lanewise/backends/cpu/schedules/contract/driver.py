"""The loops around the register tile, for a product whose operands are plain and packed.

A task is some rows by some panels. For each block of the sum, it runs tiles down each panel,
and after the last block does the stores of each tile.
"""

from __future__ import annotations

from lanewise.backends.cpu.schedules.contract.tile import MOST_ROWS, Pass, Segment
from lanewise.backends.cpu.schedules.cursor import Cursor, Kernel
from lanewise.backends.cpu.schedules.finish import accumulated, finish, pointers_in
from lanewise.lang.records import WORD, Field, Record, word
from lanewise.lang.types import POINTER
from lanewise.lang.values import Value, minimum, select


class Details(Record):
    """The `Segment`s follow it."""

    tile_rows = Field()
    panel_width = Field()
    panel_bytes = Field()
    segment_count = Field()
    segments_in_block = Field()
    # While there are blocks to come, every tile keeps its sums. With one block, these are 0.
    kept_row_bytes = Field()
    kept_panel_bytes = Field()
    ahead_step = Field()
    # A register tile for each number of rows: for whole panels, then for a narrower last one.
    tiles = Field(length=2 * (MOST_ROWS + 1))


def trace_product(kernel: Kernel) -> None:
    _trace(kernel, is_raw=False)


def trace_raw_product(kernel: Kernel) -> None:
    """The sums are the result, in whole vectors, so tiles write them straight to it."""
    _trace(kernel, is_raw=True)


def tile_heights(rows: int, tallest: int) -> set[int]:
    """Those that `_height` cuts `rows` into."""
    if rows <= tallest or rows % tallest == 0:
        return {min(rows, tallest)}
    last_two = tallest + rows % tallest
    return {last_two // 2, last_two - last_two // 2, *[tallest] * (rows > last_two)}


def _height(remaining: Value, tallest: Value) -> Value:
    """The last two tiles share their rows, since a very low one cannot keep the adders busy."""
    last = select(remaining > tallest, (remaining + 1) >> 1, remaining)
    return select(remaining >= 2 * tallest, tallest, last)


def _trace(kernel: Kernel, is_raw: bool) -> None:
    k, itemsize = kernel.builder, accumulated(kernel).type.itemsize
    details, job = Details(k, kernel.details()), Pass(k, k.allocate(Pass.size))
    segments, segment_count = details.address + Details.size, details.segment_count
    width, panel_bytes, tallest = details.panel_width, details.panel_bytes, details.tile_rows
    result = kernel.place[kernel.pattern.stores[0].target][0]
    job.ahead_step = details.ahead_step
    job.sums_stride = kernel.row_strides[result] if is_raw else width * itemsize

    with kernel.tiles() as task, k.loop(segment_count, step=details.segments_in_block) as first:
        left, right, row_offsets = pointers_in(kernel, task.addresses)
        count = minimum(segment_count - first, details.segments_in_block)
        is_last = first + count == segment_count
        job.segments, job.segment_count, job.adds = segments + first * Segment.size, count, first
        this_block = Segment(k, segments, first).right
        next_block = Segment(k, segments, select(is_last, 0, first + count)).right

        panels, kept = k.variable(right), k.variable(kernel.private)
        with k.loop(task.columns, step=width) as column:
            panel, stop = panels.get(), minimum(column + width, task.columns)
            # After its last panel, a task fetches what the next one will start with.
            beyond = select(is_last, panel + panel_bytes, right) + next_block
            job.ahead = select(stop < task.columns, panel + (panel_bytes + this_block), beyond)
            tiles = details.tiles + select(
                stop - column < width, (MOST_ROWS + 1) * WORD, column & 0
            )
            done = k.variable(0)
            with k.forever():
                row = done.get()
                height, cursor = (
                    _height(task.rows - row, tallest),
                    Cursor(kernel, task.addresses).below(row),
                )
                if is_raw:
                    sums = cursor.addresses[result] + column * itemsize
                else:
                    sums = kept.get() + row * details.kept_row_bytes
                tile = word(k, tiles, height, POINTER)
                k.do(tile, job.address, left, row_offsets + row * WORD, panel, sums)
                if not is_raw:
                    with k.when(is_last):
                        finish(cursor, sums, width * itemsize, height, column, stop)
                done.set(row + height)
                k.leave_if(row + height == task.rows)
            panels.set(panel + panel_bytes)
            kept.set(kept.get() + details.kept_panel_bytes)
