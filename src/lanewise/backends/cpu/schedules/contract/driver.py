"""The loops around the register tile, for a product whose operands are plain and packed.

A task is some rows by some panels. For each block of the sum and each group of panels, it takes
a few rows at a time across the group. After the last block it does their stores.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from lanewise.backends.cpu.schedules.contract.tile import MOST_ROWS, Pass, Segment
from lanewise.backends.cpu.schedules.cursor import Cursor, Kernel
from lanewise.backends.cpu.schedules.finish import accumulated, finish, pointers_in
from lanewise.lang.builder import Builder
from lanewise.lang.records import WORD, Field, Record, word
from lanewise.lang.types import I64, POINTER
from lanewise.lang.values import Value, convert, maximum, minimum, select


class Details(Record):
    """The `Segment`s follow it."""

    tile_rows = Field()
    tile_width = Field()
    group_width = Field()
    panel_bytes = Field()
    column_bytes = Field()
    segment_bytes = Field()
    # While there are blocks to come, every tile keeps its sums. With one block, this is 0.
    kept_row_bytes = Field()
    ahead_step = Field()
    # A register tile for each number of rows: at the full width, then for the last columns.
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
    halves = {last_two // 2, last_two - last_two // 2}
    return halves | {tallest} if rows > last_two else halves


def _height(remaining: Value, tallest: Value) -> Value:
    """The last two tiles share their rows, since a very low one cannot keep the adders busy."""
    last = select(remaining > tallest, (remaining + 1) >> 1, remaining)
    return select(remaining >= 2 * tallest, tallest, last)


@contextmanager
def _blocks(k: Builder, details: Details, job: Pass) -> Iterator[tuple[Value, Value, Value]]:
    """Gives where each block and the next start in a panel, and whether it is the last."""
    segments = details.address + Details.size
    end, following = segments + details.segment_bytes, k.variable(segments)
    with k.forever():
        first = Segment(k, following.get())
        stop, right = first.address + first.in_block * Segment.size, first.right
        job.segments, job.segments_end = first.address, stop
        job.adds = right  # Which is 0 only in the first block.
        is_last = stop == end
        following.set(select(is_last, segments, stop))
        yield right, Segment(k, following.get()).right, is_last
        k.leave_if(is_last)


def _trace(kernel: Kernel, is_raw: bool) -> None:
    k, itemsize = kernel.builder, accumulated(kernel).type.itemsize
    details, job = Details(k, kernel.details()), Pass(k, k.allocate(Pass.size))
    width, group, tallest = details.tile_width, details.group_width, details.tile_rows
    column_bytes, kept_row_bytes = details.column_bytes, details.kept_row_bytes
    result = kernel.place[kernel.pattern.stores[0].target][0]
    sums_stride = maximum(kept_row_bytes, group * itemsize)
    job.sums_stride = kernel.row_strides[result] if is_raw else sums_stride
    job.ahead_step, job.panel_bytes = details.ahead_step, details.panel_bytes

    with kernel.tiles() as task, _blocks(k, details, job) as (this_block, next_block, is_last):
        left, right, row_offsets = pointers_in(kernel, task.addresses)
        with k.loop(task.columns, step=group) as start:
            stop = minimum(start + group, task.columns)
            # From a panel to its counterpart in the next group, or block, or task.
            onward = (stop - start) * column_bytes
            beyond = select(is_last, onward, -start * column_bytes) + (next_block - this_block)
            leap = k.variable(select(stop < task.columns, onward, beyond))
            done = k.variable(0)
            with k.forever():
                row, ahead = done.get(), leap.get()
                height = _height(task.rows - row, tallest)
                cursor = Cursor(kernel, task.addresses).below(row)
                if is_raw:
                    sums = cursor.addresses[result]
                else:
                    kept = select(kept_row_bytes == 0, -start * itemsize, row * kept_row_bytes)
                    sums = kernel.private + kept
                with k.loop(stop, start=start, step=width) as column:
                    panel = right + this_block + column * column_bytes
                    kind = select(stop - column < width, height + (MOST_ROWS + 1), height)
                    tile = word(k, details.tiles, kind, POINTER)
                    job.ahead = panel + ahead
                    offsets = row_offsets + row * WORD
                    k.do(tile, job.address, left, offsets, panel, sums + column * itemsize)
                    leap.set(convert(job.ahead, I64) - convert(panel, I64))
                if not is_raw:
                    with k.when(is_last):
                        finish(cursor, sums, sums_stride, height, start, stop)
                done.set(row + height)
                k.leave_if(row + height == task.rows)
