"""Picks each pattern's schedule and tiles.

Choices that affect a result depend on shapes, strides and the target alone, never on threads.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from lanewise.backends.cpu.host import last_level_cache_bytes
from lanewise.backends.cpu.schedules import reshape
from lanewise.backends.cpu.schedules.accumulate import DEPTH
from lanewise.backends.cpu.schedules.across import trace_across, widest_strip
from lanewise.backends.cpu.schedules.along import trace_along
from lanewise.backends.cpu.schedules.cursor import Kernel
from lanewise.backends.cpu.schedules.grid import Grid
from lanewise.backends.cpu.schedules.nest import Axis, Nest
from lanewise.backends.cpu.schedules.sweep import trace_map
from lanewise.patterns.elements import Element
from lanewise.patterns.work import Map, Pattern, Reduce, Rows

KIB = 1024

_TASK_BYTES = 32 * KIB
_MOST_TASKS = 256
# Splitting costs a Reduce one small step, but a Rows pattern its single pass over memory.
_ENOUGH_TASKS: dict[type, int] = {Reduce: 32, Rows: 8}
# An axis this short is written out, if there are enough rows to pay for a kernel of its own.
_SHORT_AXIS = 4
_MANY_ROWS = 64
_TRANSPOSE_TILE = 64
_LONG_ROW_BYTES = 2 * KIB
_NARROWEST_STRIP_BYTES = 512
# A segment of this many rows keeps its partial totals to a few percent of the input.
_SHORTEST_SEGMENT = 128
# What a Rows pattern would like, and what it needs, to find in cache for its second pass.
_CACHED_TILE_BYTES = 512 * KIB
_LARGEST_TILE_BYTES = 4096 * KIB


class Launch(NamedTuple):
    nest: Nest
    trace: Callable[[Kernel], None]
    grid: Grid
    streaming: bool = False
    segment_strides: Mapping[Element, int] = {}


def schedule(pattern: Pattern, may_unroll: bool = True) -> Iterator[Launch]:
    nest = Nest(pattern)
    reduced = [axis for axis in nest.axes if axis.reduced]
    terms = math.prod(axis.extent for axis in reduced)
    if any(
        axis.extent == 0 for axis in nest.axes if not (axis.reduced and type(pattern) is Reduce)
    ):
        return
    if isinstance(pattern, Map):
        yield from _schedule_map(nest, may_unroll)
    elif terms <= 1 or (may_unroll and len(reduced) == 1 and _is_short(nest, reduced[0])):
        yield from schedule(reshape.unroll_folds(nest), may_unroll=terms <= 1)
    elif may_unroll and not nest.axes[0].reduced and _is_short(nest, nest.axes[0]):
        yield from schedule(reshape.unroll(nest, nest.axes[0]), may_unroll=False)
    else:
        yield from _schedule_folds(nest)


def _schedule_map(nest: Nest, may_unroll: bool) -> Iterator[Launch]:
    if may_unroll and (patterns := _with_longer_rows(nest)):
        for pattern in patterns:
            yield from schedule(pattern, may_unroll=False)
        return
    innermost = _innermost_axes(nest)
    short = next((axis for axis in innermost if _is_short(nest, axis)), None)
    if may_unroll and short:
        yield from schedule(reshape.unroll(nest, short), may_unroll=False)
        return

    columns, *others = nest.axes or [nest.unit_axis()]
    transposed = next((axis for axis in innermost if axis is not columns), None)
    rows = transposed or (others[0] if others else nest.unit_axis())
    outer = [axis for axis in others if axis is not rows]
    if transposed:
        tile = _TRANSPOSE_TILE, _TRANSPOSE_TILE, 1
    else:
        elements = -(-nest.size // _task_count(nest))
        tile = _even_cut(columns.extent, elements, 256), max(elements // columns.extent, 1), 1
    streaming = _beyond_cache(nest) and _is_long(nest, min(columns.extent, tile[0]))
    yield Launch(nest, trace_map, Grid(columns, rows, [], outer, tile), streaming)


def _with_longer_rows(nest: Nest) -> list[Map] | None:
    if len(nest.axes) < 2 or _is_long(nest, nest.axes[0].extent):
        return None
    columns, rows, *_ = nest.axes
    row_bytes = columns.extent * nest.leading.type.itemsize
    streams = _beyond_cache(nest)
    if not (streams or (row_bytes < 128 and nest.size >= 16 * KIB)):
        return None
    # Whole cache lines keep every long row as well aligned as the first.
    aligned = 64 // math.gcd(row_bytes, 64)
    repeats = aligned * -(-(4 * KIB if streams else KIB) // (aligned * row_bytes))
    repeating = reshape.repeating_operands(nest)
    if not repeating or rows.extent < 4 * repeats:
        return None
    return reshape.lengthen_rows(nest, repeating, repeats)


def _schedule_folds(nest: Nest) -> Iterator[Launch]:
    pattern = nest.pattern
    trace, lay_out = (trace_along, _along) if nest.axes[0].reduced else (trace_across, _across)
    grid = lay_out(nest)
    if grid.segments == 1:
        long_rows = _is_long(nest, min(grid.columns.extent, grid.tile[0]))
        streaming = isinstance(pattern, Rows) and long_rows and _beyond_cache(nest)
        yield Launch(nest, trace, grid, streaming)
    elif isinstance(pattern, Rows):
        for stage in reshape.stage_by_stage(nest):
            yield from schedule(stage, may_unroll=False)
    else:
        partial = Nest(reshape.into_totals(nest))
        grid = lay_out(partial)
        segment_strides, merge = reshape.merge_segments(nest, partial, grid.segments)
        yield Launch(partial, trace, grid, segment_strides=segment_strides)
        yield from schedule(merge, may_unroll=False)


def _along(nest: Nest) -> Grid:
    columns, *planes = [axis for axis in nest.axes if axis.reduced]
    rows, *outer = [axis for axis in nest.axes if not axis.reduced] or [nest.unit_axis()]
    plane_count = math.prod(axis.extent for axis in planes)
    row_count = nest.size // (columns.extent * plane_count)
    tasks = _task_count(nest)
    if row_count >= min(tasks, _ENOUGH_TASKS[type(nest.pattern)]):
        return Grid(
            columns, rows, planes, outer, (columns.extent, -(-row_count // tasks), plane_count)
        )
    elements = -(-nest.size // tasks)
    tile = _even_cut(columns.extent, elements, 256), 1, max(elements // columns.extent, 1)
    return Grid(columns, rows, planes, outer, tile)


def _across(nest: Nest) -> Grid:
    columns, *outer = [axis for axis in nest.axes if not axis.reduced]
    rows, *planes = [axis for axis in nest.axes if axis.reduced]
    plane_count = math.prod(axis.extent for axis in planes)
    terms = rows.extent * plane_count
    outer_count = math.prod(axis.extent for axis in outer)
    column_bytes = abs(columns.strides[nest.leading]) or 1
    widest = widest_strip(nest)
    narrowest = min(max(_NARROWEST_STRIP_BYTES // column_bytes, 1), widest)
    wanted = min(_task_count(nest), _ENOUGH_TASKS[type(nest.pattern)])

    def strips(width: int) -> int:
        return outer_count * -(-columns.extent // width)

    width, segments = widest, 1
    if isinstance(nest.pattern, Rows):
        width = min(max(_CACHED_TILE_BYTES // (terms * column_bytes), narrowest), widest)
        fits = terms * min(width, columns.extent) * column_bytes <= _LARGEST_TILE_BYTES
        if terms >= 4 * _SHORTEST_SEGMENT and (not fits or strips(narrowest) < min(wanted, 4)):
            segments = 2  # Any more than one: the stages are scheduled afresh.
    elif terms >= 4 * _SHORTEST_SEGMENT:
        segments = min(-(-wanted // strips(width)), terms // _SHORTEST_SEGMENT)
    while strips(width) * segments < wanted and width // 2 >= narrowest:
        width //= 2
    length = -(-terms // segments)
    width = _even_cut(columns.extent, width, min(64, 1 << width.bit_length() - 1))
    tile = min(width, widest), _even_cut(rows.extent, length, DEPTH), max(length // rows.extent, 1)
    # Rows far apart are each a stream of their own, and prefetchers follow only so many.
    depth = DEPTH if abs(rows.strides[nest.leading]) < KIB else 8
    return Grid(columns, rows, planes, outer, tile, depth)


def _innermost_axes(nest: Nest) -> list[Axis]:
    """For each tensor that spans several axes, the one along which its elements are closest."""
    found = []
    for element in nest.counts:
        moving = [axis for axis in nest.axes if axis.strides[element]]
        if len(moving) > 1:
            found.append(min(moving, key=lambda axis: abs(axis.strides[element])))
    return found


def _even_cut(extent: int, about: int, multiple: int) -> int:
    """A length near `about` that cuts `extent` into nearly equal parts."""
    length = -(-extent // -(-extent // about))
    return -(-length // multiple) * multiple


def _task_count(nest: Nest) -> int:
    return min(max(nest.traffic // _TASK_BYTES, 1), _MOST_TASKS)


def _is_short(nest: Nest, axis: Axis) -> bool:
    return axis.extent <= _SHORT_AXIS and nest.size >= _MANY_ROWS * axis.extent


def _is_long(nest: Nest, columns: int) -> bool:
    return (
        columns * abs(nest.axes[0].strides[nest.leading]) >= _LONG_ROW_BYTES if nest.axes else False
    )


def _beyond_cache(nest: Nest) -> bool:
    return nest.footprint > last_level_cache_bytes()
