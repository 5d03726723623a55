"""The stores of a Contract or Window, done on totals that are still in the first-level cache."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from lanewise.backends.cpu.schedules.cursor import Cursor, Kernel, Span, short_row
from lanewise.backends.planning.nest import Nest
from lanewise.backends.planning.staging import stores_of
from lanewise.lang.traverse import find, walk
from lanewise.lang.types import Type
from lanewise.lang.values import Value
from lanewise.patterns.elements import Element, Store, roots
from lanewise.patterns.folds import Accumulated
from lanewise.patterns.windows import Contract, Window
from lanewise.patterns.work import Map

_VECTORS_AT_ONCE = 4


def nest_with(pattern: Contract | Window, type: Type, pointers: Sequence[Value]) -> Nest:
    """The pattern's stores, and `pointers`, which its grid will move as it does their tensors."""
    return Nest(Map(pattern.shape, stores_of(pattern, Accumulated(type, tuple(pointers)))))


def pointer_to(element: Element) -> Element:
    return element.view((), ())


def accumulated(kernel: Kernel) -> Accumulated:
    (total,) = find(Accumulated, kernel.nest.nodes)
    return total


def pointers_in(kernel: Kernel, addresses: Sequence[Value]) -> list[Value]:
    """Where the `pointers` of `nest_with` are."""
    pointers = find(Element, accumulated(kernel).operands)
    return [addresses[kernel.place[pointer][0]] for pointer in pointers]


def finish(
    cursor: Cursor, totals: Value, stride: Value | int, rows: Value, start: Value, stop: Value
) -> None:
    """Do the stores in the columns from `start` to `stop`. `totals` has room for whole vectors."""
    kernel, stores, total = cursor.kernel, cursor.kernel.pattern.stores, accumulated(cursor.kernel)
    k, lanes = kernel.builder, kernel.lanes(roots(stores), total.type.bits)
    # Several vectors at once give a long formula's steps something to overlap with.
    wide = lanes if kernel.shuffles(roots(stores)) else _VECTORS_AT_ONCE * lanes
    with k.loop(rows) as row:
        below = cursor.below(row).preload(roots(stores))

        def store(span: Span) -> None:
            address = totals + row * stride + span.column * total.type.itemsize
            below.store(stores, span, {total: k.load(total.type.times(span.lanes), address)})

        rest = start + ((stop - start) & -wide)
        with k.loop(rest, start=start, step=wide) as column:
            store(Span(column, wide))
        short_row(k, stop, lanes, store, rest)


def store_in_step(
    cursors: Sequence[Cursor],
    stores: Sequence[Store],
    span: Span,
    givens: Sequence[Mapping[Value, Value]],
) -> None:
    """The stores at several places, whose steps take turns so that none waits for the last."""
    formulas = [store.value for store in stores]
    results = [c.evaluate(formulas, span, given) for c, given in zip(cursors, givens, strict=True)]
    for nodes in zip(*map(walk, results), strict=True):
        for cursor, node in zip(cursors, nodes, strict=True):
            cursor.kernel.builder.place(node)
    for cursor, values in zip(cursors, results, strict=True):
        cursor.write(stores, values, span)
