"""Walking, rewriting and comparing expressions."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from lanewise.lang.values import Value

Node = TypeVar("Node", bound=Value)


def walk(roots: Iterable[Value], opaque: Callable[[Value], bool] | None = None) -> list[Value]:
    """Every node once, operands first. The operands of an `opaque` node are left out."""
    done: dict[Value, None] = {}
    # Iterative, since a user's formula may be deeper than Python's stack.
    path: list[tuple[Value | None, Iterator[Value]]] = [(None, iter(roots))]
    while path:
        for node in path[-1][1]:
            if node not in done:
                if node.operands and not (opaque and opaque(node)):
                    path.append((node, iter(node.operands)))
                    break
                done[node] = None
        else:
            if (finished := path.pop()[0]) is not None:
                done[finished] = None
    return list(done)


def find(
    kind: type[Node], roots: Iterable[Value], opaque: Callable[[Value], bool] | None = None
) -> list[Node]:
    return [node for node in walk(roots, opaque) if isinstance(node, kind)]


def rewrite(
    roots: Sequence[Value],
    change: Callable[[Value], Value] | None = None,
    given: Mapping[Value, Value] | None = None,
) -> list[Value]:
    """Rebuild from the leaves up: `given` nodes are replaced, the rest pass through `change`."""
    new = dict(given or {})
    for node in walk(roots, new.__contains__ if new else None):
        if node not in new:
            operands = list(map(new.__getitem__, node.operands))
            same = all(map(operator.is_, operands, node.operands))
            rebuilt = node if same else node.rebuild(operands)
            new[node] = change(rebuilt) if change else rebuilt
    return [new[root] for root in roots]


def fingerprint(roots: Sequence[Value]) -> Hashable:
    """Equal for expressions of the same structure, whose leaves `walk` then meets in one order."""
    number = {node: index for index, node in enumerate(walk(roots))}
    nodes = tuple([(node.form, *map(number.__getitem__, node.operands)) for node in number])
    return nodes, tuple(number[root] for root in roots)
