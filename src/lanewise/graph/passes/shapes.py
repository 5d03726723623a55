"""Turns whatever depends only on shapes into constants. Every input's shape must be fixed."""

from __future__ import annotations

from collections.abc import Mapping

from lanewise.graph.kinds import Kinds
from lanewise.graph.nodes import Measure, Net, Value
from lanewise.graph.passes.constants import fold_constants
from lanewise.graph.passes.dead_code import remove_dead_code
from lanewise.graph.walk import Walk
from lanewise.tensor.info import TensorInfo


def fold_shapes(net: Net, inputs: Mapping[Value, TensorInfo]) -> Net:
    measured = [node.result for node in net.nodes if isinstance(node.function, Measure)]
    if not measured:
        return net
    upstream = remove_dead_code(Net(net.nodes, measured))
    known = Walk(Net(upstream.nodes, ()), inputs, Kinds()).known
    return fold_constants(net, {value: Value(known[value]) for value in measured})
