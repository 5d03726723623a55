"""Packs `right` into panels: strips of columns that a register tile reads from start to end."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.backends.cpu.schedules.contract.tile import panel_vectors
from lanewise.backends.cpu.targets import host_target
from lanewise.backends.planning.nest import ceil_div
from lanewise.backends.planning.products import term_count
from lanewise.backends.planning.staging import extents_of, room_for
from lanewise.lang.values import Literal, Value
from lanewise.patterns.elements import Element, Store, reindexed
from lanewise.patterns.windows import Contract
from lanewise.patterns.work import Map


class Panels(Value):
    """Laid out as (batches, panel, taps, depth, `width` columns), padded with zeros.

    The stride of `start` along the columns holds only from one panel to another.
    """

    __slots__ = ("start", "width")

    def __init__(self, start: Element, width: int) -> None:
        super().__init__(start.type, (start,))
        self.start, self.width = start, width

    def rebuild(self, operands: Sequence[Value]) -> Value:
        (start,) = operands
        assert isinstance(start, Element)
        return Panels(start, self.width)


def panel_width(product: Contract) -> int:
    """In columns."""
    if isinstance(product.right, Panels):
        return product.right.width
    lanes = host_target().lanes(product.left.type)
    return lanes * panel_vectors(ceil_div(product.shape[-1], lanes), host_target())


def packed(product: Contract, width: int | None = None) -> tuple[list[Map], Contract]:
    right, rank, columns = product.right, len(product.shape), product.shape[-1]
    if isinstance(right, Panels):
        return [], product
    width, batches = width or panel_width(product), extents_of(right, rank)[:-1]
    terms = (*(slide.taps for slide in product.slides), product.depth)
    shape = (*terms, *batches, ceil_div(columns, width), width)
    order = [*range(len(terms), len(shape) - 1), *range(len(terms)), len(shape) - 1]
    room = room_for(right, shape, order)

    def part(panel: int, panels: int, first: int, count: int) -> Element:
        return room.sliced(-2, panel, panels).sliced(-1, first, count)

    def copy(panel: int, panels: int, count: int) -> Map:
        def view(element: Element) -> Element:
            return element.sliced(-1, panel * width, panels * count).split(-1, (panels, count))

        stores = [Store(part(panel, panels, 0, count), reindexed(right, view))]
        return Map((*shape[:-2], panels, count), stores)

    whole, rest = divmod(columns, width)
    maps = [copy(0, whole, width)] if whole else []
    if rest:
        maps.append(copy(whole, 1, rest))
        zeros = part(whole, 1, rest, width - rest)
        maps.append(Map(zeros.shape, [Store(zeros, Literal(right.type, 0))]))
    strides = (*room.strides[len(terms) : -2], term_count(product) * right.type.itemsize)
    return maps, product._replace(right=Panels(room.view((*batches, columns), strides), width))
