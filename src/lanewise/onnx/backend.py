"""A standard `onnx.backend` back end."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, ValueInfoProto, defs, helper
from onnx.backend import base

from lanewise.graph.model import Model
from lanewise.onnx.loading import load
from lanewise.tensor.errors import ConfigurationError, DeviceError, ModelError, shown


class BackendRep(base.BackendRep):  # type: ignore[misc]
    def __init__(self, model: Model) -> None:
        self.model = model

    def run(self, inputs: Any, **options: Any) -> tuple[Any, ...]:
        """`inputs` is a dict, a list in the model's order, or one array."""
        if not isinstance(inputs, Mapping):
            arrays = inputs if isinstance(inputs, list | tuple) else [inputs]
            inputs = _by_name([port.name for port in self.model.inputs], arrays)
        results = self.model.run(inputs)
        outputs: tuple[Any, ...] = base.namedtupledict("Outputs", list(results))(*results.values())
        return outputs


class Backend(base.Backend):  # type: ignore[misc]
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: ModelProto, device: str = "CPU", **options: Any) -> bool:
        try:
            cls.prepare(model, device)
        except (ModelError, DeviceError):
            return False
        return True

    @classmethod
    def prepare(cls, model: ModelProto, device: str = "CPU", **options: Any) -> BackendRep:
        if not cls.supports_device(device):
            raise DeviceError(f"models run only on the CPU, not on {shown(device)}")
        return BackendRep(load(model, threads=options.get("threads")))

    @classmethod
    def run_node(
        cls,
        node: NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        if not isinstance(inputs, Mapping):
            inputs = _by_name([name for name in node.input if name], inputs)
        arrays = {name: np.asarray(value) for name, value in inputs.items()}
        described = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in arrays.items()
        ]
        outputs = [ValueInfoProto(name=name) for name in node.output if name]
        opset = helper.make_opsetid("", options.get("opset_version", defs.onnx_opset_version()))
        graph = helper.make_graph([node], "node", described, outputs)
        return cls.prepare(helper.make_model(graph, opset_imports=[opset]), device).run(arrays)


def _by_name(names: Sequence[str], arrays: Sequence[Any]) -> dict[str, Any]:
    if len(arrays) != len(names):
        raise ConfigurationError(f"got {len(arrays)} inputs; it takes {len(names)}")
    return dict(zip(names, arrays, strict=True))


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
