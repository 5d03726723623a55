"""A scheduled pattern, and the measures of size that the choice of every schedule uses."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import NamedTuple

from lanewise.backends.cpu.host import last_level_cache_bytes
from lanewise.backends.cpu.schedules.cursor import Kernel, Stores
from lanewise.backends.cpu.schedules.grid import Grid
from lanewise.backends.planning.nest import Axis, Nest, ceil_div
from lanewise.patterns.elements import Element

KIB = 1024
# About what a few cores hold in their own caches, where the order of accesses matters little.
NEAR_CACHE_BYTES = 4096 * KIB

_TASK_BYTES = 32 * KIB
_MOST_TASKS = 256
# An axis this short is written out, if there are enough rows to pay for a kernel of its own.
_SHORT_AXIS = 4
_MANY_ROWS = 64
# The least row for which the partial vectors at both ends cost less than they gain.
_ALIGN_FROM_BYTES = 4 * KIB
_STREAM_FROM_BYTES = 256


class Launch(NamedTuple):
    nest: Nest
    trace: Callable[[Kernel], None]
    grid: Grid
    stores: Stores = Stores.UNALIGNED
    segment_strides: Mapping[Element, int] = MappingProxyType({})
    groups_rows: bool = False
    prefetches: bool = False
    is_rarely_needed: bool = False


def task_count(nest: Nest) -> int:
    return min(max(nest.traffic // _TASK_BYTES, 1), _MOST_TASKS)


def even_cut(extent: int, about: int, multiple: int = 1) -> int:
    """A length near `about` that cuts `extent` into nearly equal parts."""
    length = ceil_div(extent, ceil_div(extent, about))
    return ceil_div(length, multiple) * multiple


def is_short(nest: Nest, axis: Axis) -> bool:
    return axis.extent <= _SHORT_AXIS and nest.size >= _MANY_ROWS * axis.extent


def is_beyond_cache(nest: Nest) -> bool:
    return nest.footprint > last_level_cache_bytes()


def stores_for(nest: Nest, grid: Grid) -> Stores:
    stride = grid.columns.strides[nest.stores[0].target]
    row_bytes = min(grid.columns.extent, grid.tile[0]) * abs(stride)
    if is_beyond_cache(nest) and row_bytes >= _STREAM_FROM_BYTES:
        return Stores.STREAMING
    # Each form is a kernel to compile, so the one for short rows is kept for where it pays.
    has_short_rows = row_bytes < _ALIGN_FROM_BYTES and grid.rows.extent > 1
    return Stores.UNALIGNED if has_short_rows else Stores.ALIGNED
