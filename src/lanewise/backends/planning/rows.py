"""Rewrites of a Rows pattern into several, where one would repeat work or have short rows."""

from __future__ import annotations

from lanewise.backends.planning.nest import Nest
from lanewise.lang.traverse import find, rewrite, walk
from lanewise.lang.types import BOOL
from lanewise.lang.values import Literal, Value
from lanewise.patterns.elements import Element, Store, from_roots, roots, scratch
from lanewise.patterns.folds import Fold, PerRow, is_folded
from lanewise.patterns.work import Chain, Map, Pointwise, Reduce, Rows, stages

# Storing a term and loading it again costs about as much as working out this many nodes.
_COSTLY_NODES = 16


def keeping_costly_term(nest: Nest) -> Chain | None:
    """If a fold and the map both need a costly value, as in softmax, work it out only once."""
    mapped = set(walk(roots(nest.stores), is_folded))
    terms = [t for fold in nest.nodes if isinstance(fold, Fold) for t in fold.terms if t in mapped]
    costly = [term for term in terms if len(walk([term], is_folded)) >= _COSTLY_NODES]
    reduced = [axis for axis in nest.axes if axis.reduced]
    folds_innermost_only = bool(reduced) and reduced == nest.axes[:1]
    if not costly or not folds_innermost_only:
        return None
    marked = Store(nest.stores[0].target, costly[0])
    shape, (marked, *stores) = nest.stores_over(nest.axes, [marked, *nest.stores])
    kept = scratch(marked.value.type, shape)
    rest = from_roots(rewrite(roots(stores), given={marked.value: kept}))
    links = [Rows(shape, (-1,), [Store(kept, marked.value)]), Rows(shape, (-1,), rest)]
    return Chain(shape[:-1], links, [kept])


def short_axis_last(nest: Nest) -> list[Pointwise]:
    """Passes that fold along every axis but the innermost, and only then along that one.

    Each row's values are laid out along that axis too, so that it merges with the next.
    """
    shape, stores = nest.stores_over(nest.axes)
    outer = tuple(-1 - n for n, axis in enumerate(nest.axes) if axis.reduced and n)
    partial = tuple(1 if axis in outer else shape[axis] for axis in range(-len(shape), 0))
    patterns: list[Pointwise] = []
    saved: dict[Value, Value] = {}
    for wanted in stages(Rows(shape, (*outer, -1), stores)):
        formulas = rewrite([value.operands[0] for value in wanted], given=saved)
        firsts: list[Store] = []
        seconds: dict[Value, Value] = {}
        for fold in find(Fold, formulas):
            totals: list[Element] = [scratch(total.type, partial) for total in fold.totals]
            firsts += map(Store, totals, fold.totals)
            seconds[fold] = Fold(fold.combiner, totals, fold.total_types, Literal(BOOL, 1))
        per_row = rewrite(formulas, given=seconds)
        values = [Store(scratch(value.type, partial), PerRow(value)) for value in per_row]
        patterns += [Reduce(shape, outer, firsts), Rows(partial, (-1,), values)]
        saved.update(zip(wanted, (store.target for store in values), strict=True))
    return [*patterns, Map(shape, from_roots(rewrite(roots(stores), given=saved)))]
