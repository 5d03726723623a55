"""Turns a pattern into launches, splitting folds whose rows are too few to fill the device."""

from __future__ import annotations

from collections.abc import Iterator

from lanewise.backends.gpu.device import Limits
from lanewise.backends.gpu.schedules.folds import launch_folds
from lanewise.backends.gpu.schedules.kernel import Launch
from lanewise.backends.gpu.schedules.maps import launch_map
from lanewise.backends.planning import reshape
from lanewise.backends.planning.nest import Nest
from lanewise.patterns.work import Map, Pointwise, Reduce, Rows

SCHEDULED = Map, Reduce, Rows


def schedule(pattern: Pointwise, limits: Limits, aligned: bool) -> Iterator[Launch]:
    """If not `aligned`, some tensor starts part-way through a vector, and none are used."""
    nest = Nest(pattern)
    if nest.is_empty:
        return
    if isinstance(pattern, Map):
        yield launch_map(nest, limits.group_size, aligned)
    elif nest.terms <= 1:
        yield from schedule(reshape.unroll_folds(nest), limits, aligned)
    elif (launch := launch_folds(nest, limits, aligned)).sizes["segments"] == 1:
        yield launch
    elif isinstance(pattern, Rows):
        for stage in reshape.stage_by_stage(nest):
            yield from schedule(stage, limits, aligned)
    else:
        launch = launch_folds(Nest(reshape.into_totals(nest)), limits, aligned)
        strides, merge = reshape.merge_segments(nest, launch.nest, launch.sizes["segments"])
        yield launch._replace(segment_strides=strides)
        yield from schedule(merge, limits, aligned)
