"""The Map schedule: one sweep along each row of a tile."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence

from lanewise.backends.cpu.host import CACHE_LINE
from lanewise.backends.cpu.schedules.cursor import Cursor, Kernel, Span
from lanewise.backends.cpu.schedules.streams import Access
from lanewise.lang.types import I64
from lanewise.lang.values import Literal, Value, convert, minimum, select
from lanewise.patterns.elements import Store, roots

# In a shorter row, the extra partial vector costs more than aligned stores gain.
_ALIGN_FROM_BYTES = 1024
# A longer formula has work enough in one vector to hide the loop.
_UNROLL_BELOW_NODES = 24


def trace_map(kernel: Kernel) -> None:
    with kernel.tiles() as tile, kernel.builder.loop(tile.rows) as row:
        sweep(Cursor(kernel, tile.addresses).below(row), kernel.pattern.stores, tile.columns)


def sweep(
    cursor: Cursor,
    stores: Sequence[Store],
    columns: Value,
    folded: Callable[[Span], Mapping[Value, Value]] | None = None,
) -> None:
    """Do `stores` in every column of a row. `folded` gives values that differ by column."""
    kernel, formulas = cursor.kernel, roots(stores)
    k = kernel.builder
    cursor = cursor.preload(formulas)
    lanes = kernel.lanes(formulas)
    wide = _wide_lanes(kernel, formulas, lanes)
    head, alignment = _head(cursor, stores, columns, wide)

    def store(span: Span) -> None:
        streaming = alignment if kernel.streaming and span.active is None else None
        cursor.store(stores, span, folded(span) if folded else None, streaming)

    # The head and the tail share one copy of the partial vector's code: each is the tail of a
    # run, and the head's run has no whole vectors.
    start, whole, stop = k.variable(0), k.variable(0), k.variable(head)
    with k.forever():
        with k.loop(first := whole.get(), start=start.get(), step=wide) as column:
            store(Span(column, wide))
        with k.loop(last := stop.get(), start=first, step=lanes) as column:
            store(Span(column, lanes, minimum(last - column, lanes)))
        k.leave_if(last == columns)
        start.set(head)
        whole.set(head + ((columns - head) & -wide))
        stop.set(columns)


def _wide_lanes(kernel: Kernel, formulas: Sequence[Value], lanes: int) -> int:
    """The lanes of the main loop. LLVM splits them over as many registers as it takes."""
    if kernel.shuffles(formulas):
        return lanes
    narrowest = min(s.type.itemsize for s in kernel.streams_of(formulas).values() if s.written)
    unrolled = 2 * lanes if len(kernel.varying(formulas)) < _UNROLL_BELOW_NODES else lanes
    return max(unrolled, min(16 // narrowest, 4 * lanes))


def _head(
    cursor: Cursor, stores: Sequence[Store], columns: Value, wide: int
) -> tuple[Value, int | None]:
    """The columns before the result is aligned, and that alignment if it holds for every store."""
    kernel = cursor.kernel
    (index, stream), *others = kernel.streams_of([store.target for store in stores]).items()
    column_bytes = stream.type.itemsize * stream.fields
    alignment = math.gcd(wide * column_bytes, CACHE_LINE)
    if stream.access is not Access.DENSE or others or alignment < 16:
        return Literal(I64, 0), None
    # Solve address + head * column_bytes = 0, modulo the alignment.
    unit = math.gcd(column_bytes, alignment)
    period = alignment // unit
    gap = -convert(cursor.addresses[index], I64)
    head = ((gap >> unit.bit_length() - 1) * pow(column_bytes // unit, -1, period)) & period - 1
    solvable = (gap & unit - 1) == 0
    if kernel.streaming:
        return select(solvable, minimum(head, columns), columns), alignment
    return select(solvable & (columns >= _ALIGN_FROM_BYTES // column_bytes), head, 0), None
