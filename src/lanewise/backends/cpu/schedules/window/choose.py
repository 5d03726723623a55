"""Picks how a Window is done: what is copied first, in what blocks, and by which kernel."""

from __future__ import annotations

import math
from collections.abc import Iterator

from lanewise.backends.cpu.host import CACHE_LINE, core_cache_bytes
from lanewise.backends.cpu.schedules.choose import launches
from lanewise.backends.cpu.schedules.launch import Scheduled, in_blocks
from lanewise.backends.cpu.schedules.window.direct import launch_window
from lanewise.backends.planning import staging
from lanewise.backends.planning.blocks import block_sizes
from lanewise.backends.planning.nest import ceil_div
from lanewise.lang.traverse import find
from lanewise.lang.types import F64
from lanewise.lang.values import convert
from lanewise.patterns.elements import Element, reindexed
from lanewise.patterns.folds import SUM, fold
from lanewise.patterns.windows import Window, slid_axes, tap_axes
from lanewise.patterns.work import Map, Reduce

# Beyond these, a window is a reduction: its code would be too long, or its sum would drift.
_MOST_WRITTEN_TAPS, _MOST_TAPS = 32, 1024
_FEWEST_CHANNELS = 4


def schedule_window(window: Window) -> Iterator[Scheduled]:
    shape, type = window.shape, window.source.type
    if 0 in shape:
        return
    if not all(s.under(0, shape[a])[1].extent for a, s in slid_axes(window.slides).items()):
        yield from launches(Map(shape, staging.stores_of(window, *window.combiner.start([type]))))
        return
    taps = [slide.taps for slide in window.slides]
    if window.weights is not None:
        extents = (*taps, *staging.extents_of(window.weights, len(shape))[:-1], shape[-1])
        if not staging.is_plain(window.weights, -1, shape[-1]):
            maps, weights = staging.staged(window.weights, extents, -1)
            yield from launches(*maps)
            window = window._replace(weights=weights)

    suits_strips = shape[-1] >= _FEWEST_CHANNELS and (
        taps[-1] <= _MOST_WRITTEN_TAPS and math.prod(taps) <= _MOST_TAPS
    )
    if suits_strips and _reads_plainly(window) and staging.stores_plainly(window):
        yield launch_window(window)
        return
    schedule = _in_strips if suits_strips else _as_reduction
    if sizes := _cut_for_staging(window, suits_strips):
        yield in_blocks(window, sizes, schedule)
    else:
        yield from schedule(window)


def _reads_plainly(window: Window) -> bool:
    source, *others = find(Element, [window.source])
    return not others and staging.is_plain(source, -1, window.shape[-1])


def _source_shape(window: Window) -> list[int]:
    shape = staging.extents_of(window.source, len(window.shape))
    shape[-1] = window.shape[-1]
    for axis, slide in slid_axes(window.slides).items():
        shape[axis] = slide.extent
    return shape


def _is_planar(window: Window) -> bool:
    """Whether each channel of the source is an image of its own."""
    source, *_ = find(Element, [window.source])
    return not source.stride(-1) or abs(source.stride(-1)) > abs(source.stride(-2))


def _cut_for_staging(window: Window, in_strips: bool) -> dict[int, int]:
    """Blocks whose copies stay in cache. They may decide the order of a sum, so ignore threads."""
    shape, itemsize = window.shape, window.source.type.itemsize
    copied = (math.prod(_source_shape(window)) + math.prod(shape)) * itemsize
    positions = list(slid_axes(window.slides))
    axes = [*range(-len(shape), positions[0]), *[-1] * _is_planar(window), *positions]
    multiples = {-1: CACHE_LINE // itemsize if in_strips else 1}
    # A block much lower than its windows would be mostly the rows that it shares with others.
    multiples |= {a: ceil_div(2 * s.reach, s.stride) for a, s in slid_axes(window.slides).items()}
    return block_sizes(shape, axes, ceil_div(copied, core_cache_bytes() // 8), multiples)


def _in_strips(window: Window) -> Iterator[Scheduled]:
    if not all(slide.extent for slide in window.slides):
        yield from schedule_window(window)
        return
    if not _reads_plainly(window):
        maps, source = staging.staged(window.source, _source_shape(window), -1)
        yield from launches(*maps)
        window = window._replace(source=source)
    if staging.stores_plainly(window):
        yield launch_window(window)
    else:
        raw, finishing = staging.finished_apart(window)
        yield launch_window(raw)
        yield from launches(finishing)


def _as_reduction(window: Window) -> Iterator[Scheduled]:
    """A fold over the taps of a padded copy."""
    shape, source, slides = window.shape, window.source, slid_axes(window.slides)
    if any(slide.pads(shape[axis]) for axis, slide in slides.items()):
        padding = {axis: staging.padding_for(slide, shape[axis]) for axis, slide in slides.items()}
        order = [*range(-len(shape), min(slides)), -1, *slides] if _is_planar(window) else None
        fill = window.combiner.identity(source.type, 0)
        maps, source = staging.staged(source, _source_shape(window), -1, padding, fill, order)
        yield from launches(*maps)
    taps = [slide.taps for slide in window.slides]

    def under_taps(element: Element) -> Element:
        axes = range(-len(shape), 0)
        steps = [slide.dilation * element.stride(axis) for axis, slide in slides.items()]
        steps += [element.stride(a) * (slides[a].stride if a in slides else 1) for a in axes]
        return element.view((*taps, *shape), steps)

    term = reindexed(source, under_taps)
    if window.weights is not None:
        term = term * window.weights
    wide = F64 if window.combiner is SUM and term.type.is_float else None
    (total,) = fold(window.combiner, term, total=wide)
    stores = staging.stores_of(window, convert(total, term.type))
    yield from launches(Reduce((*taps, *shape), tuple(tap_axes(len(taps), len(shape))), stores))
