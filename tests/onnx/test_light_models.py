"""The onnx package's nine classic networks, given random weights, against ONNX Runtime."""

import math
from pathlib import Path

import numpy as np
import onnx
import pytest

import lanewise as lw

pytestmark = pytest.mark.torch

FOLDER = Path(onnx.__file__).parent / "backend/test/data/light"
NAMES = [
    "bvlc_alexnet", "densenet121", "inception_v1", "inception_v2", "resnet50", "shufflenet",
    "squeezenet", "vgg19", "zfnet512",
]  # fmt: skip


def with_random_weights(model, rng):
    """They come with a ConstantOfShape for each weight."""
    graph = model.graph
    shapes = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    variances = {node.input[4] for node in graph.node if node.op_type == "BatchNormalization"}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shape, name = tuple(shapes[node.input[0]].tolist()), node.output[0]
        values = rng.random(shape, np.float32)
        if name in variances:
            values += 0.5
        else:
            # This keeps a signal's size from layer to layer, so the input still counts at the end.
            values = (values * 2 - 1) * math.sqrt(6 / math.prod(shape[1:]) if shape[1:] else 1)
        graph.initializer.append(onnx.numpy_helper.from_array(values, name))
        graph.node.remove(node)
    # A softmax that saturates would hide any error before it.
    if (last := graph.node[-1]).op_type == "Softmax":
        graph.output.append(onnx.helper.make_tensor_value_info(last.input[0], 1, None))
    model.ir_version = 7  # From 4, an initializer need not be an input.
    return model


@pytest.mark.parametrize("name", NAMES)
def test_it_matches_onnx_runtime(name, rng):
    onnxruntime = pytest.importorskip("onnxruntime")
    onnxruntime.set_default_logger_severity(3)
    data = with_random_weights(onnx.load(FOLDER / f"light_{name}.onnx"), rng).SerializeToString()
    model = lw.load(data)
    inputs = {port.name: rng.standard_normal(port.shape, np.float32) for port in model.inputs}
    results = model.run(inputs).values()
    del model
    expected = onnxruntime.InferenceSession(data).run(None, inputs)
    for actual, wanted in zip(results, expected, strict=True):
        assert np.isfinite(wanted).all()
        np.testing.assert_allclose(actual, wanted, 0, 1e-4 * abs(wanted).max(), strict=True)
