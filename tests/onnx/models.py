"""Small ONNX models, written in the standard's text form."""

import numpy as np
import onnx

import lanewise as lw


def parse(text, opset=18, **initializers):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "own": 1]>'
    model = onnx.parser.parse_model(header + text)
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(floats(value), name) for name, value in initializers.items()
    )
    return model


def floats(value):
    """Arrays keep their type."""
    return value if isinstance(value, np.ndarray) else np.array(value, np.float32)


def run(proto, **inputs):
    return list(lw.load(proto).run({name: floats(x) for name, x in inputs.items()}).values())


def operators_in(model, **inputs):
    return [layer.operator for layer in model.profile(inputs, runs=1).layers]
