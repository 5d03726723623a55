"""A row's computation as a small ONNX model, for the peers that run models."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

_IR_VERSION = 9


@dataclass(frozen=True)
class OnnxGraph:
    """Nodes in ONNX's text syntax, such as `y = Mul(a, b)`, and the arrays that they name."""

    nodes: Sequence[str]
    inputs: Mapping[str, NDArray[Any]]
    outputs: Mapping[str, NDArray[Any]]
    constants: Mapping[str, ArrayLike] = field(default_factory=dict)
    opset: int = 18
    read: Callable[[Any], object] = lambda result: result
    """Puts the result's axes in the reference's order, which is not timed."""

    @property
    def name(self) -> str:
        return ", ".join(node.op_type for node in self._parsed_nodes())

    @property
    def result(self) -> object:
        """The array that a run fills, or a tuple of several."""
        arrays = tuple(self.outputs.values())
        return self.read(arrays if len(arrays) > 1 else arrays[0])

    def serialize(self) -> bytes:
        from onnx import helper, numpy_helper

        def describe(arrays: Mapping[str, NDArray[Any]]) -> list[Any]:
            return [
                helper.make_tensor_value_info(
                    name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
                )
                for name, array in arrays.items()
            ]

        nodes = self._parsed_nodes()
        used = {name for node in nodes for name in node.input}
        constants = [
            numpy_helper.from_array(np.asarray(value), name)
            for name, value in self.constants.items()
            if name in used
        ]
        graph = helper.make_graph(
            nodes, "row", describe(self.inputs), describe(self.outputs), constants
        )
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        return bytes(model.SerializeToString())

    def _parsed_nodes(self) -> list[Any]:
        from onnx.parser import parse_node

        return [parse_node(text) for text in self.nodes]


def chain(steps: Sequence[str]) -> list[str]:
    """Nodes that end in `y`. In a step, `{0}` is the last result, and `{1}` the one before."""
    names = [*(f"step{index}" for index in range(len(steps) - 1)), "y"]
    return [
        f"{names[index]} = {step.format(*reversed(names[:index]))}"
        for index, step in enumerate(steps)
    ]


def cast(source: str, target: str, dtype: str) -> str:
    """The text of a node that converts `source` to a NumPy type."""
    from onnx.helper import np_dtype_to_tensor_dtype

    return f"{target} = Cast<to={np_dtype_to_tensor_dtype(np.dtype(dtype))}>({source})"
