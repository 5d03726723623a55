"""The Window kernel: lanes run along the channels, and a strip of pixels shares its loads."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

from lanewise.backends.cpu.schedules.contract.tile import add_product
from lanewise.backends.cpu.schedules.cursor import Cursor, Kernel, Span
from lanewise.backends.cpu.schedules.finish import accumulated, pointers_in, store_in_step
from lanewise.lang.builder import Builder, Variable
from lanewise.lang.records import Field, Record, word
from lanewise.lang.traverse import find
from lanewise.lang.types import Type, signed
from lanewise.lang.values import Value, convert, maximum, minimum, select, spread
from lanewise.lang.vectors import pick
from lanewise.patterns.elements import Element, roots
from lanewise.patterns.folds import Combiner
from lanewise.patterns.windows import Slide

_STORED_AT_ONCE = 4  # Pixels.


class Details(Record):
    """The last slide's. A `TapLoop` follows for each of the others."""

    extent = Field()
    before = Field()
    pixel_bytes = Field()
    tap_bytes = Field()


class TapLoop(Record):
    """From one tap to the next."""

    source_bytes = Field()
    weight_bytes = Field()


@dataclass(frozen=True)
class Strips:
    """The last slide's taps are written out. Each other slide loops over the taps that it can use.

    The pointers are the source, a table of (first, stop) taps for each loop, and any weights. The
    last strip and the last vector overlap the ones before them, so nothing is ever partial.
    """

    combiner: Combiner
    weight_lanes: int  # One if every channel has the same weights, and 0 if there are none.
    lanes: int
    spacing: int  # Of the channels, in the source.
    pixels: int
    slide: Slide  # Its taps, stride and dilation.
    margins: tuple[int, int]  # How many columns at either end of a strip may be padding.
    loops: int

    def __call__(self, kernel: Kernel) -> None:
        k, stores, total = kernel.builder, kernel.pattern.stores, accumulated(kernel)
        details, repeating = Details(k, kernel.details()), _repeating(kernel)
        with kernel.tiles() as tile, k.loop(tile.rows, step=self.pixels) as row:
            first = minimum(row, tile.rows - self.pixels)
            cursor = Cursor(kernel, tile.addresses).below(first)
            columns = self._columns(details, tile.first_row + first, total)
            pixels = [cursor.below(n).preload(roots(stores)) for n in range(self.pixels)]
            with k.loop(tile.columns, step=self.lanes) as channel:
                span = Span(minimum(channel, tile.columns - self.lanes), self.lanes)
                (identity,) = self.combiner.start([total.type.times(self.lanes)])
                totals = [k.variable(identity) for _ in pixels]
                with self._tap_rows(cursor, details, span) as (source, weights):
                    self._take_row(cursor, span, totals, columns, source, weights, details)
                shared = dict(zip(repeating, cursor.evaluate(repeating, span), strict=True))
                givens = [{total: combined.get(), **shared} for combined in totals]
                for some in slice(_STORED_AT_ONCE), slice(_STORED_AT_ONCE, None):
                    store_in_step(pixels[some], stores, span, givens[some])

    def _uses(self) -> dict[int, list[tuple[int, int]]]:
        """The pixels and taps that meet each column of the source, from left to right."""
        uses: dict[int, list[tuple[int, int]]] = {}
        for pixel in range(self.pixels):
            for tap in range(self.slide.taps):
                column = pixel * self.slide.stride + tap * self.slide.dilation
                uses.setdefault(column, []).append((pixel, tap))
        return dict(sorted(uses.items()))

    def _columns(
        self, details: Details, first: Value, like: Value
    ) -> list[tuple[Value, Value | None]]:
        """Each column's offset and, if it may be padding, whether it is not."""
        start, last = first * self.slide.stride - details.before, details.extent - 1
        inner = range(self.margins[0], self.slide.span(self.pixels) - self.margins[1])
        step, mask = details.pixel_bytes, signed(like.type.bits)
        columns: list[tuple[Value, Value | None]] = []
        for column in self._uses():
            if column in inner:
                columns.append((step * column, None))
            else:
                nearest = minimum(maximum(start + column, 0), last) - start
                is_inside = spread(convert(nearest == column, mask), self.lanes) != 0
                columns.append((step * nearest, is_inside))
        return columns

    @contextmanager
    def _tap_rows(
        self, cursor: Cursor, details: Details, span: Span, loop: int = 0
    ) -> Iterator[tuple[Value, Value]]:
        """Loop over the rows of taps, giving where the span's source and weights are in each."""
        kernel, k = cursor.kernel, cursor.kernel.builder
        pointers = pointers_in(kernel, cursor.addresses)
        if loop == self.loops:
            source_bytes = self.spacing * _source(kernel).type.itemsize
            weight_bytes = accumulated(kernel).type.itemsize if self.weight_lanes > 1 else 0
            source, weights = pointers[0], pointers[-1]
            yield source + span.column * source_bytes, weights + span.column * weight_bytes
            return
        steps, bounds = TapLoop(k, details.address + Details.size, loop), pointers[1 + loop]
        source_step, weight_step = steps.source_bytes, steps.weight_bytes
        with (
            k.loop(word(k, bounds, 1), start=word(k, bounds, 0)) as tap,
            self._tap_rows(cursor, details, span, loop + 1) as (origin, factors),
        ):
            yield origin + tap * source_step, factors + tap * weight_step

    def _take_row(
        self,
        cursor: Cursor,
        span: Span,
        totals: Sequence[Variable],
        columns: Sequence[tuple[Value, Value | None]],
        source: Value,
        weights: Value,
        details: Details,
    ) -> None:
        k, total = cursor.kernel.builder, accumulated(cursor.kernel)
        element, formula = _source(cursor.kernel), total.operands[0]
        tap_bytes = details.tap_bytes
        (identity,) = self.combiner.start([total.type.times(self.lanes)])

        @cache  # Loaded when it is first needed, so that a wide window fits in registers too.
        def weight(tap: int) -> Value:
            return k.load(total.type.times(self.weight_lanes), weights + tap_bytes * tap)

        for (offset, is_inside), uses in zip(columns, self._uses().values(), strict=True):
            stored = self._load(k, element.type, source + offset)
            (value,) = cursor.evaluate([formula], span, {element: stored})
            if is_inside is not None:
                value = select(is_inside, value, identity)
            for pixel, tap in uses:
                so_far = totals[pixel].get()
                if self.weight_lanes:
                    totals[pixel].set(add_product(so_far, value, weight(tap)))
                else:
                    totals[pixel].set(*self.combiner.combine((so_far,), (value,)))

    def _load(self, k: Builder, type: Type, address: Value) -> Value:
        """The last of several vectors ends at the last channel, as the tensor itself may."""
        vector, lanes, spacing = type.times(self.lanes), self.lanes, self.spacing
        if spacing == 1 or lanes == 1:
            return k.load(vector, address)
        last = (lanes - 1) * (spacing - 1)
        starts = [*range(0, last, lanes), last]
        places = [
            place + (-last % lanes if place >= last else 0)
            for place in range(0, lanes * spacing, spacing)
        ]
        return pick([k.load(vector, address + start * type.itemsize) for start in starts], places)


def _repeating(kernel: Kernel) -> list[Value]:
    """What the stores read that is the same for every pixel, such as a bias."""
    read = kernel.streams_of([store.value for store in kernel.pattern.stores])
    return [e for e, (index, _) in kernel.place.items() if index in read and read[index].repeats]


def _source(kernel: Kernel) -> Element:
    return find(Element, accumulated(kernel).operands)[0]
