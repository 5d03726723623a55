"""The Map schedule for operands that lie across the result: squares are turned in registers."""

from __future__ import annotations

from dataclasses import dataclass

from lanewise.backends.cpu.schedules.accumulate import Strip
from lanewise.backends.cpu.schedules.cursor import Cursor, Kernel, Span, short_row
from lanewise.lang.values import Value, minimum
from lanewise.lang.vectors import transposed
from lanewise.patterns.elements import roots

STRIP_COLUMNS = 64


@dataclass(frozen=True)
class Transposing:
    """The `crosswise` elements, by their place in the nest, have no gaps along the rows.

    There are at least `side` rows in all, and at most `STRIP_COLUMNS` columns in a tile.
    """

    crosswise: tuple[int, ...]
    side: int

    def __call__(self, kernel: Kernel) -> None:
        k, stores, side = kernel.builder, kernel.pattern.stores, self.side
        elements = [kernel.nest.elements[index] for index in self.crosswise]
        strips = {e: Strip(k, e.type, side * STRIP_COLUMNS) for e in elements}
        lanes = min(kernel.full_lanes(roots(stores)), STRIP_COLUMNS)
        with kernel.tiles() as tile, k.loop(tile.rows, step=side) as first:
            # The last rows are loaded along with some before them, and so need no masks.
            top, cursor = minimum(first, tile.rows - side), Cursor(kernel, tile.addresses)
            with k.loop(tile.columns, step=side) as column:
                for element, strip in strips.items():
                    stream, _ = kernel.place[element]
                    start = cursor.below(top).addresses[stream]
                    stride, last = kernel.column_strides[stream], tile.columns - 1 - column
                    addresses = (start + (column + minimum(last, n)) * stride for n in range(side))
                    square = [k.load(element.type.times(side), address) for address in addresses]
                    for place, vector in enumerate(transposed(square)):
                        strip.set(Span(column + place * STRIP_COLUMNS, side), vector)

            with k.loop(top + side, start=first) as row:
                below = cursor.below(row).preload(roots(stores))

                def store(span: Span) -> None:
                    at = Span((row - top) * STRIP_COLUMNS + span.column, lanes)
                    turned: dict[Value, Value] = {e: strip.get(at) for e, strip in strips.items()}
                    below.store(stores, span, turned)

                short_row(k, tile.columns, lanes, store)
