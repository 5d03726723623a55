"""Other forms of a Window, for tensors whose channels are few or far apart."""

from __future__ import annotations

from lanewise.backends.planning.staging import stores_of
from lanewise.lang.types import F64
from lanewise.lang.values import convert
from lanewise.patterns.elements import Element, reindex_stores, reindexed
from lanewise.patterns.folds import SUM, fold
from lanewise.patterns.windows import Window, slid_axes, tap_axes
from lanewise.patterns.work import Reduce


def along_rows(window: Window) -> Window:
    """With the pixels of a row as its channels. There must be no padding along a row.

    A row's taps get an axis of their own, with one result, ahead of the rows if there are any.
    """
    rank, (*slides, across) = len(window.shape), window.slides
    *positions, pixels = slid_axes(window.slides)
    place = max(len(slides) - 1, 0)
    positions_and_taps = [*positions[:place], None, *positions[place:]]
    order = [*range(-rank, pixels - len(slides)), -1, *positions_and_taps, pixels]
    *taps, row_taps = tap_axes(len(window.slides), rank)
    taps.insert(place, row_taps)
    slides.insert(place, across._replace(extent=across.reach, stride=1))

    def under_taps(element: Element) -> Element:
        view, step, at = element.arranged(order), element.stride(pixels), order.index(None)
        shape, strides = list(view.shape), list(view.strides)
        shape[at], strides[at] = across.reach, step
        shape[-1], strides[-1] = window.shape[pixels], step * across.stride
        return view.view(shape, strides)

    weights = window.weights
    return window._replace(
        shape=tuple(1 if axis is None else window.shape[axis] for axis in order),
        source=reindexed(window.source, under_taps),
        weights=None if weights is None else reindexed(weights, lambda e: e.arranged(taps + order)),
        stores=reindex_stores(window.stores, lambda element: element.arranged(order)),
        slides=tuple(slides),
    )


def as_reduce(window: Window) -> Reduce:
    """For a window with no padding."""
    shape, slides = window.shape, slid_axes(window.slides)
    taps = [slide.taps for slide in window.slides]

    def under_taps(element: Element) -> Element:
        steps = [slide.dilation * element.stride(axis) for axis, slide in slides.items()]
        for axis in range(-len(shape), 0):
            steps.append(element.stride(axis) * (slides[axis].stride if axis in slides else 1))
        return element.view((*taps, *shape), steps)

    term = reindexed(window.source, under_taps)
    if window.weights is not None:
        term = term * window.weights
    wide = F64 if window.combiner is SUM and term.type.is_float else None
    (total,) = fold(window.combiner, term, total=wide)
    stores = stores_of(window, convert(total, term.type))
    return Reduce((*taps, *shape), tuple(tap_axes(len(taps), len(shape))), stores)
