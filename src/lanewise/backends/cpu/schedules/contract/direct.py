"""Cuts a product whose operands are plain and packed into tasks and blocks that suit the caches."""

from __future__ import annotations

import itertools
import math

# Terms that are added up in registers before they join the sums in memory.
from collections.abc import Sequence

import numpy as np

from lanewise.backends.cpu.host import CACHE_LINE, core_cache_bytes
from lanewise.backends.cpu.schedules.contract import driver
from lanewise.backends.cpu.schedules.contract.panels import Panels
from lanewise.backends.cpu.schedules.contract.tile import (
    MOST_ROWS,
    RegisterTile,
    Segment,
    prefetch_count,
    terms_at_once,
    tile_rows,
)
from lanewise.backends.cpu.schedules.finish import nest_with, pointer_to
from lanewise.backends.cpu.schedules.grid import Grid
from lanewise.backends.cpu.schedules.launch import Launch, Tracer, multiply_add_nanoseconds
from lanewise.backends.cpu.targets import host_target
from lanewise.backends.planning.nest import Axis, ceil_div, even_cut, merged, round_up
from lanewise.backends.planning.products import term_count
from lanewise.lang.records import WORD
from lanewise.lang.types import I64
from lanewise.patterns.elements import Buffer, Element, Role
from lanewise.patterns.folds import Accumulated
from lanewise.patterns.windows import Contract, slid_axes
from lanewise.tensor.intake import Array

# Terms that are added up in registers before they join the sums in memory.
_BLOCK_TERMS = 512
_GROUP_BYTES = 96 * 1024  # Of panels that one tile of rows meets in turn.
_MOST_TABLED_ROWS = 16384
_MOST_TASK_ROWS = 256
_TASKS_PER_THREAD = 4
# Fetching a panel for one more task costs about as much as running this many rows against it.
_ROWS_PER_FETCH = 3


def launch_product(product: Contract, threads: int) -> Launch:
    left, panels, target = product.left, product.right, host_target()
    assert isinstance(left, Element)
    assert isinstance(panels, Panels)
    type, width, terms = left.type, panels.width, term_count(product)
    lanes = target.lanes(type)
    table = Element(I64, Buffer(Role.CONSTANT), 0, (), ())
    pointers = [pointer_to(left), pointer_to(panels.start), table]
    nest = nest_with(product, type, pointers)
    slides = slid_axes(product.slides)

    def axis_at(axis: int) -> Axis:
        step = left.stride(axis) * (slides[axis].stride if axis in slides else 1)
        moves = dict(zip(pointers, (step, panels.start.stride(axis), 0), strict=True))
        return Axis(product.shape[axis], {e: e.stride(axis) for e in nest.elements} | moves)

    columns, *others = map(axis_at, range(-1, -len(product.shape) - 1, -1))
    others = merged([axis for axis in others if axis.extent > 1])
    run = _longest_rows(others, *pointers[:2]) or [nest.unit_axis()]
    outer = [axis for axis in others if not any(axis is row for row in run)]
    rows = run[0]._replace(extent=math.prod(axis.extent for axis in run))

    segments, segments_in_block = _segments(product, left, width)
    is_blocked = segments_in_block < len(segments)
    tallest = tile_rows(width // lanes, target)
    batches = math.prod(axis.extent for axis in outer)
    height, count = _task_size(
        rows.extent, ceil_div(columns.extent, width), batches, tallest, threads,
        row_bytes=min(terms, _BLOCK_TERMS) * type.itemsize,
        kept_bytes=is_blocked * width * type.itemsize,
    )  # fmt: skip

    # Rows that are evenly spaced need offsets only within a task.
    if len(run) > 1:
        rows = rows._replace(strides=rows.strides | {pointers[0]: 0, table: WORD})
    table.buffer.contents = _offsets(
        run if len(run) > 1 else [rows._replace(extent=height)], pointers[0]
    )

    tiles: list[int | Tracer] = [0] * (2 * (MOST_ROWS + 1))
    heights = {
        h for n in (height, rows.extent % height) if n for h in driver.tile_heights(n, tallest)
    }
    for narrow, wide in enumerate((width * (columns.extent >= width), columns.extent % width)):
        for each in heights if wide else ():
            tile = RegisterTile(type, each, ceil_div(wide, lanes), width // lanes)
            tiles[narrow * (MOST_ROWS + 1) + each] = tile
    row_bytes = width * type.itemsize
    group = even_cut(count, max(_GROUP_BYTES // (min(terms, _BLOCK_TERMS) * row_bytes), 1))
    fetches = ceil_div(height, tallest) * prefetch_count(type, width // lanes, target)
    details = driver.Details.pack(
        tile_rows=tallest,
        panel_width=width,
        group_width=group * width,
        column_bytes=terms * type.itemsize,
        segment_count=len(segments),
        segments_in_block=segments_in_block,
        kept_row_bytes=is_blocked * count * row_bytes,
        ahead_step=min(ceil_div(terms_at_once(type, target) * row_bytes, fetches), CACHE_LINE),
    )[: driver.Details.tiles.offset // WORD]
    is_raw = isinstance(product.stores[0].value, Accumulated) and columns.extent % lanes == 0
    size = batches * rows.extent * round_up(columns.extent, lanes)
    return Launch(
        nest,
        driver.trace_raw_product if is_raw else driver.trace_product,
        Grid(columns, rows, [], outer, (count * width, height, 1)),
        details=[*details, *tiles, *itertools.chain(*segments)],
        private_bytes=0
        if is_raw
        else row_bytes * (count * height if is_blocked else group * tallest),
        nanoseconds=multiply_add_nanoseconds(size * (terms + 8), type),
    )


def _longest_rows(axes: Sequence[Axis], left: Element, right: Element) -> list[Axis]:
    """Neighbouring axes that meet the same `right`, and are as one in every tensor but `left`."""
    runs: list[list[Axis]] = []
    last = None
    for axis in axes:
        if not axis.strides[right]:
            rest = axis._replace(strides=axis.strides | {left: 0})
            if last and rest.continues(last) and last.extent * axis.extent <= _MOST_TABLED_ROWS:
                runs[-1].append(axis)
                last = last._replace(extent=last.extent * axis.extent)
            else:
                runs.append([axis])
                last = rest
    return max(runs, key=lambda run: math.prod(axis.extent for axis in run), default=[])


def _offsets(axes: Sequence[Axis], left: Element) -> Array:
    offsets = np.zeros(1, np.int64)
    for axis in axes:
        offsets = np.add.outer(np.arange(axis.extent) * axis.strides[left], offsets).ravel()
    return offsets


def _segments(product: Contract, left: Element, width: int) -> tuple[list[list[int]], int]:
    """The sum in stretches, and how many of them make a block."""
    itemsize, length = left.type.itemsize, product.depth
    taps = [(s.taps, s.dilation * left.stride(a)) for a, s in slid_axes(product.slides).items()]
    while taps and (taps[-1][0] == 1 or taps[-1][1] == length * itemsize):
        length *= taps.pop()[0]  # Neighbouring pixels are one stretch, however few their channels.
    starts = map(
        sum, itertools.product(*([step * n for n in range(count)] for count, step in taps))
    )
    part = min(even_cut(length, _BLOCK_TERMS, 16), length)
    segments, unroll = [], terms_at_once(left.type, host_target())
    for (index, origin), at in itertools.product(enumerate(starts), range(0, length, part)):
        start, count = origin + at * itemsize, min(part, length - at)
        whole, stop = (start + terms * itemsize for terms in (count - count % unroll, count))
        right = (index * length + at) * width * itemsize
        segments.append(Segment.pack(start=start, whole=whole, stop=stop, right=right))
    return segments, even_cut(len(segments), ceil_div(_BLOCK_TERMS, part) if part < 256 else 1)


def _task_size(
    rows: int,
    panels: int,
    batches: int,
    tallest: int,
    threads: int,
    row_bytes: int,
    kept_bytes: int,
) -> tuple[int, int]:
    """The rows and panels of a task. Its `left` and any sums that it keeps stay in cache."""
    room = core_cache_bytes() // 3
    fewest = ceil_div(rows, min(max(room // row_bytes, tallest), _MOST_TASK_ROWS))
    wanted = 1 if threads == 1 else _TASKS_PER_THREAD * threads

    def size(cuts: int) -> tuple[int, int]:
        height = min(round_up(ceil_div(rows, cuts), tallest), rows)
        count = max(panels * batches * ceil_div(rows, height) // wanted, 1)
        return height, even_cut(panels, min(count, max(room // (height * kept_bytes or 1), 1)))

    def time(task: tuple[int, int]) -> int:
        tasks = batches * ceil_div(rows, task[0]) * ceil_div(panels, task[1])
        return ceil_div(tasks, threads) * (task[0] + _ROWS_PER_FETCH) * task[1]

    return min(map(size, range(fewest, fewest + wanted)), key=time)
