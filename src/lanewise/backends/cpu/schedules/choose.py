"""Turns a Map, Reduce or Rows into launches: reshaped if rows are short, split if they are few."""

from __future__ import annotations

from collections.abc import Iterator

from lanewise.backends.cpu.schedules.choose_fold import launch_folds
from lanewise.backends.cpu.schedules.choose_map import launch_map, reshaped_map
from lanewise.backends.cpu.schedules.launch import Launch
from lanewise.backends.cpu.schedules.measures import is_short
from lanewise.backends.planning import reshape
from lanewise.backends.planning.nest import Nest
from lanewise.backends.planning.rows import short_axis_last
from lanewise.patterns.work import Map, Pointwise, Reduce, Rows

# Separating channels pays only for folds longer than this.
_LONG_FOLD = 128
_SHORT_RUN_BYTES = 256


def launches(*patterns: Pointwise, may_reshape: bool = True) -> Iterator[Launch]:
    for pattern in patterns:
        yield from _launches(pattern, may_reshape)


def _launches(pattern: Pointwise, may_reshape: bool) -> Iterator[Launch]:
    nest = Nest(pattern)
    if nest.is_empty:
        return
    if not isinstance(pattern, Map) and nest.terms <= 1:
        yield from _launches(reshape.unroll_folds(nest), may_reshape)
    elif may_reshape and (patterns := _reshaped(nest)):
        yield from launches(*patterns, may_reshape=False)
    elif isinstance(pattern, Map):
        yield launch_map(nest)
    elif (launch := launch_folds(nest)).grid.segments == 1:
        yield launch
    elif isinstance(pattern, Rows):
        yield from launches(*reshape.stage_by_stage(nest), may_reshape=False)
    else:
        launch = launch_folds(Nest(reshape.into_totals(nest)))
        segment_strides, merge = reshape.merge_segments(nest, launch.nest, launch.grid.segments)
        yield launch._replace(segment_strides=segment_strides)
        yield from launches(merge, may_reshape=False)


def _is_in_short_runs(nest: Nest) -> bool:
    """Whether the rows take turns in memory, a few elements at a time, as groups of channels do."""
    inner, following, *_ = nest.axes
    is_short = inner.extent * nest.leading.type.itemsize <= _SHORT_RUN_BYTES
    return inner.reduced and not following.reduced and is_short and nest.terms >= 8 * inner.extent


def _reshaped(nest: Nest) -> list[Pointwise]:
    if isinstance(nest.pattern, Map):
        return reshaped_map(nest)
    first, *others = [axis for axis in nest.axes if axis.reduced]
    if isinstance(nest.pattern, Rows) and others and _is_in_short_runs(nest):
        return short_axis_last(nest)
    if not others and is_short(nest, first):
        return [reshape.unroll_folds(nest)]
    # Not for Rows, each of whose stages would need kernels of its own for every short length.
    is_long_reduce = isinstance(nest.pattern, Reduce) and first.extent > _LONG_FOLD
    if is_long_reduce and not nest.axes[0].reduced and is_short(nest, nest.axes[0]):
        return [reshape.unroll(nest, nest.axes[0])]
    return []
