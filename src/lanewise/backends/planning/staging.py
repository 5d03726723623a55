"""Copies that give a windowed pattern plain operands: one type, channels side by side, padded."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import TypeVar

from lanewise.backends.planning.nest import round_up
from lanewise.lang.traverse import find, rewrite
from lanewise.lang.values import Literal, Value
from lanewise.patterns.elements import Element, Role, Store, from_roots, reindexed, roots, scratch
from lanewise.patterns.folds import Accumulated
from lanewise.patterns.windows import Contract, Slide, Window, slid_axes
from lanewise.patterns.work import Map

Windowed = TypeVar("Windowed", Contract, Window)


def is_constant(value: Value) -> bool:
    return all(e.buffer.role in (Role.CONSTANT, Role.PREPARED) for e in find(Element, [value]))


def is_plain(value: Value | None, axis: int, extent: int) -> bool:
    """Whether `value` is a tensor as it is in memory, with no gaps along `axis`."""
    return isinstance(value, Element) and (extent == 1 or value.stride(axis) == value.type.itemsize)


def extents_of(value: Value, rank: int) -> list[int]:
    """The shape that the tensors in `value` broadcast to."""
    elements = find(Element, [value])
    return [max(element.extent(axis) for element in elements) for axis in range(-rank, 0)]


def source_shape(source: Value, pattern: Contract | Window) -> list[int]:
    shape = extents_of(source, len(pattern.shape))
    for axis, slide in slid_axes(pattern.slides).items():
        shape[axis] = slide.extent
    return shape


def left_shape(product: Contract) -> list[int]:
    return [product.depth, *source_shape(product.left, product)]


def has_source(pattern: Contract | Window) -> bool:
    """Whether there are results, and the source lies among their windows."""
    slides = slid_axes(pattern.slides).items()
    return all(pattern.shape) and all(s.under(0, pattern.shape[a])[1].extent for a, s in slides)


def has_padding(pattern: Contract | Window) -> bool:
    return any(slide.pads(pattern.shape[axis]) for axis, slide in slid_axes(pattern.slides).items())


def room_for(value: Value, shape: Sequence[int], order: Sequence[int] | None = None) -> Element:
    """A tensor for what is made of `value`. If that is constant, it is made only once."""
    room = scratch(value.type, shape, order)
    if is_constant(value):
        room.buffer.role = Role.PREPARED
    return room


def staged(
    value: Value,
    shape: Sequence[int],
    innermost: int,
    padding: Mapping[int, tuple[int, int]] = MappingProxyType({}),
    fill: float = 0,
    order: Sequence[int] | None = None,
) -> tuple[list[Map], Element]:
    """`value` as a plain tensor, with so many more elements before and after along some axes."""
    axes = range(-len(shape), 0)
    padded = [shape[axis] + sum(padding.get(axis, ())) for axis in axes]
    order = order or sorted(axes, key=lambda axis: axis == innermost)
    inside = copy = room_for(value, padded, order)
    maps = []
    for axis, (before, after) in padding.items():
        for start, count in (0, before), (before + shape[axis], after):
            if count:
                border = inside.sliced(axis, start, count)
                maps.append(Map(border.shape, [Store(border, Literal(value.type, fill))]))
        inside = inside.sliced(axis, before, shape[axis])
    return [*maps, Map(tuple(shape), [Store(inside, value)])], copy


def padding_for(slide: Slide, count: int) -> tuple[int, int]:
    return slide.before, max(slide.span(count) - slide.before - slide.extent, 0)


def trimmed(source: Value, pattern: Contract | Window) -> tuple[Value, tuple[Slide, ...]]:
    """Only as much of `source` as lies under the windows, and the slides over that."""
    parts = {a: slide.under(0, pattern.shape[a]) for a, slide in slid_axes(pattern.slides).items()}

    def trim(element: Element) -> Element:
        for axis, (start, slide) in parts.items():
            element = element.sliced(axis, start, slide.extent)
        return element

    return reindexed(source, trim), tuple(slide for _, slide in parts.values())


def padded_slides(
    pattern: Contract | Window, axes: Iterable[int]
) -> tuple[dict[int, tuple[int, int]], tuple[Slide, ...]]:
    """The padding along `axes`, and the slides over a source that includes it."""
    slides = slid_axes(pattern.slides)
    padding = {axis: padding_for(slides[axis], pattern.shape[axis]) for axis in axes}
    for axis, margins in padding.items():
        slides[axis] = slides[axis]._replace(extent=slides[axis].extent + sum(margins), before=0)
    return padding, tuple(slides.values())


def stores_plainly(pattern: Contract | Window) -> bool:
    return all(is_plain(target, -1, pattern.shape[-1]) for target, _ in pattern.stores)


def finished_apart(pattern: Windowed, multiple: int = 1) -> tuple[Windowed, Map]:
    """The pattern storing what it accumulates as it is, and a map that then does its stores.

    Each row of channels has room for a `multiple` of them.
    """
    (total,) = find(Accumulated, roots(pattern.stores))
    *outer, channels = pattern.shape
    room = scratch(total.type, (*outer, round_up(channels, multiple)))
    raw = room.view(pattern.shape, room.strides)
    return pattern._replace(stores=[Store(raw, total)]), Map(pattern.shape, stores_of(pattern, raw))


def stores_of(pattern: Contract | Window, total: Value) -> list[Store]:
    """The pattern's stores, with `total` for what it accumulates."""
    nodes = roots(pattern.stores)
    return from_roots(rewrite(nodes, given=dict.fromkeys(find(Accumulated, nodes), total)))
