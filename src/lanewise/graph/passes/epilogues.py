"""Folds biases, residuals, activations and any other element-wise steps into what they follow.

Only the last step's result may be used elsewhere. Steps that follow no layer are fused with each
other.
"""

from __future__ import annotations

import heapq
import operator
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from lanewise.graph.fused import Step, WithEpilogue
from lanewise.graph.nodes import Net, Node, Value
from lanewise.graph.passes.layers import innermost
from lanewise.graph.passes.matching import IDLE_OPTIONS, standing_for
from lanewise.ops.activations import activate
from lanewise.ops.arithmetic import add, divide, multiply, subtract
from lanewise.ops.elementwise import Elementwise
from lanewise.runtime.operator import Operator

_ARITHMETIC: dict[Any, Any] = {
    add: operator.add,
    subtract: operator.sub,
    multiply: operator.mul,
    divide: operator.truediv,
    activate: None,
}
# Each step is code in every copy of the stores, and each operand a pointer.
_MOST_STEPS, _MOST_OPERANDS = 16, 8


def fuse_epilogues(net: Net) -> Net:
    places = {node: place for place, node in enumerate(net.nodes)}
    fates: dict[Node, Node | None] = {}
    for head in net.nodes:
        if (
            head in fates
            or head.result in net.of_shapes
            or not (_takes_epilogue(head) or _is_step(head))
        ):
            continue
        members, fused, waiting = [head], head, list[Node]()
        for node in _followers(net, head, places, fates):
            members.append(node)
            waiting.append(node)
            inner = (member.result for member in members[:-1])
            if all(
                v not in net.outputs and set(members).issuperset(net.consumers[v]) for v in inner
            ):
                if len((longer := _fused(members)).operands) > len(head.operands) + _MOST_OPERANDS:
                    break
                # If the longer one is refused, the shorter may yet do.
                fused, waiting = standing_for([fused, *waiting], longer), []
                fates |= dict.fromkeys(members) | {node: fused}
    return Net(filter(None, (fates.get(node, node) for node in net.nodes)), net.outputs)


def _takes_epilogue(node: Node) -> bool:
    base = innermost(node)
    is_retyped = node.options.get("dtype") or node.options.get("quantization")
    return (
        isinstance(base, Operator) and "activation" in base.signature.parameters and not is_retyped
    )


def _is_step(node: Node) -> bool:
    is_known = node.function in _ARITHMETIC or isinstance(node.function, Elementwise)
    return is_known and not node.settings and node.options.keys() <= {*IDLE_OPTIONS, "activation"}


def _followers(
    net: Net, head: Node, places: dict[Node, int], taken: dict[Node, Any]
) -> Iterator[Node]:
    """The steps that use the head's result or each other's, in order."""
    found, seen, node = list[int](), {head}, head
    for _ in range(_MOST_STEPS):
        for consumer in net.consumers[node.result]:
            if consumer not in seen and consumer not in taken and _is_step(consumer):
                seen.add(consumer)
                heapq.heappush(found, places[consumer])
        if not found:
            return
        yield (node := net.nodes[heapq.heappop(found)])


def _fused(members: list[Node]) -> Node:
    head, *rest = members
    if _takes_epilogue(head):
        sources: dict[Value, int | str] = {head.result: 0}
    else:  # A formula is a step after doing nothing to its first operand.
        first, rest = next(iter(head.operands.values())), members
        head, sources = Node(activate, {"x": first}, name=head.name), {first: 0}
    steps, extras = [], dict[str, Value]()
    for place, node in enumerate(rest, 1):
        for value in node.operands.values():
            if value not in sources:
                sources[value] = name = f"operand {len(extras)}"
                extras[name] = value
        activation = node.options.get("activation")
        function = (
            node.function.trace
            if isinstance(node.function, Elementwise)
            else _ARITHMETIC[node.function]
        )
        label = node.function.name if function else getattr(activation, "name", str(activation))
        steps.append(
            Step(label, function, tuple(sources[v] for v in node.operands.values()), activation)
        )
        sources[node.result] = place
    function = WithEpilogue(head.function, tuple(steps))  # type: ignore[arg-type]
    return replace(
        head,
        function=function,
        operands={**head.operands, **extras},
        order=head.order or rest[-1].order,
    )
