"""Folds a batch norm into the weights of the layer before it.

All their parameters must be constant floats, with weights of 32 bits or more, and nothing else may
use the layer's result. Where a mean dwarfs its deviation, folding would cancel the result's digits,
so the subtraction stays, as element-wise steps for the layer's epilogue.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from lanewise.graph.nodes import Net, Node, Value
from lanewise.graph.passes.layers import CONVOLUTIONS, TRANSPOSED, is_unadorned, layout_of
from lanewise.ops.arithmetic import add, multiply, subtract
from lanewise.ops.batch_norm import batch_norm, fuse_batch_norm
from lanewise.ops.matmul import fully_connected
from lanewise.tensor.errors import ConfigurationError

# Folding then moves a result by at most about 1e-5 of the deviation.
_MOST_DEVIATIONS = 128


def fold_batch_norms(net: Net) -> Net:
    return Net((new for node in net.nodes for new in _folded(net, node) or [node]), net.outputs)


def _folded(net: Net, norm: Node) -> list[Node]:
    layer = net.sole_producer(norm.operands.get("x"))
    if norm.function is not batch_norm or not layer or layer.settings or norm.settings:
        return []
    rank = (CONVOLUTIONS | TRANSPOSED | {fully_connected: 0}).get(layer.function)
    layout = layout_of(layer) if rank else "NHWC"
    if rank is None or layout != layout_of(norm) or not is_unadorned(layer):
        return []
    tensors = {
        name: v.data for name, v in {**layer.operands, **norm.operands}.items() if name != "x"
    }
    if not all(isinstance(t, np.ndarray) and t.dtype.kind == "f" for t in tensors.values()):
        return []
    # Scaling 16-bit weights would round them again, and a wider bias widens the result.
    if tensors["weights"].itemsize < max(4, tensors.get("bias", tensors["weights"]).itemsize):
        return []
    options = {"epsilon": norm.options["epsilon"], "layout": layout}
    if layer.function in TRANSPOSED:
        options |= {"kind": "transposed", "groups": layer.options.get("groups", 1)}
    try:
        weights, bias = fuse_batch_norm(**tensors, **options)
    except ConfigurationError:
        return []  # The plan will say what is wrong with the nodes as they were written.

    after = {name: v for name, v in norm.options.items() if name not in ("epsilon", "layout")}
    mean, var = (tensors[name].astype(np.float64) for name in ("mean", "var"))
    if not np.all(var + options["epsilon"] > 0):  # Infinite weights would add up to NaN.
        return []
    if np.all(mean * mean <= _MOST_DEVIATIONS**2 * (var + options["epsilon"])):
        operands = {"x": layer.operands["x"], "weights": Value(weights), "bias": Value(bias)}
        return [
            replace(
                layer, operands=operands, options={**layer.options, **after}, results=norm.results
            )
        ]

    ones, statistics = np.ones_like(bias), {n: t for n, t in tensors.items() if n in norm.operands}
    factor, shift = fuse_batch_norm(
        ones, **statistics, bias=tensors["mean"], epsilon=options["epsilon"]
    )
    nodes, value = [], layer.result
    for function, vector in (subtract, tensors["mean"]), (multiply, factor), (add, shift):
        along_channels = Value(vector.reshape(-1, *[1] * rank * (layout == "NCHW")))
        nodes.append(Node(function, {"a": value, "b": along_channels}, name=norm.name))
        value = nodes[-1].result
    is_same_type = tensors["mean"].dtype == bias.dtype
    return (
        [*nodes[:-1], replace(nodes[-1], options=after, results=norm.results)]
        if is_same_type
        else []
    )
