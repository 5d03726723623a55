"""Translates cases recorded from the Arm Compute Library into Lanewise calls."""

import json
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import lanewise as lw

DATA = Path(__file__).parent / "data"

DTYPES = {
    "U8": "uint8",
    "S16": "int16",
    "S32": "int32",
    "U32": "uint32",
    "F16": "float16",
    "F32": "float32",
    "COMPLEX_F32": "complex64",
    "QASYMM8": "uint8",
    "QASYMM8_SIGNED": "int8",
    "QASYMM16": "uint16",
    "QSYMM8": "int8",
    "QSYMM16": "int16",
}

OPERATORS = {
    "multiply": "multiply",
    "complex_multiply": "multiply",
    "reduce": "reduce",
    "l2_normalize": "l2_normalize",
    "batch_norm": "batch_norm",
    "fuse_batch_norm": "fuse_batch_norm",
    "activation": "activate",
    "quantize": "quantize",
    "dequantize": "dequantize",
    "add": "add",
    "conv2d": "conv2d",
    "depthwise_conv2d": "conv2d",
    "fully_connected": "fully_connected",
    "pool2d": "pool2d",
}

# These have no schedule for a GPU.
HOST_ONLY = {"conv2d", "depthwise_conv2d", "fully_connected", "pool2d"}

DEFAULTS = {
    "reduce": {"keep_dims": True},
    "batch_norm": {"epsilon": 1e-3, "layout": "NCHW"},
    "fuse_batch_norm": {"epsilon": 1e-3},
}

OPTION_NAMES = {"operation": "op", "keep_dims": "keepdims"}

# Any other name is ours in upper case.
OPTION_VALUES = {
    "TO_ZERO": "zero",
    "TO_NEAREST_UP": "nearest_up",
    "TO_NEAREST_EVEN": "nearest_even",
    "MEAN_SUM": "mean",
    "AVG": "mean",
    "ARG_IDX_MIN": "argmin",
    "ARG_IDX_MAX": "argmax",
    "CONVOLUTION": "conv",
    "DEPTHWISECONVOLUTION": "depthwise",
    "LOGISTIC": "sigmoid",
    "SOFT_RELU": "softplus",
    "NCHW": "NCHW",
    "NHWC": "NHWC",
}


@dataclass(frozen=True)
class Call:
    """One recorded case. Its tensors are descriptions, with no data."""

    name: str
    case: dict

    @property
    def operator(self):
        return getattr(lw, OPERATORS[self.name])

    @property
    def inputs(self):
        inputs = {name: self._info(spec) for name, spec in self.case["inputs"].items()}
        if self.name == "multiply" and self.case["outputs"]["out"]["dtype"] == "S32":
            # Here ACL multiplies the stored integers and ignores their quantization.
            return {name: lw.TensorInfo(x.shape, x.dtype) for name, x in inputs.items()}
        if self.name == "depthwise_conv2d":
            weights = inputs["weights"]
            shape = self.arranged("weights", np.empty(weights.shape)).shape
            inputs["weights"] = lw.TensorInfo(shape, weights.dtype, weights.quantization)
        return inputs

    @property
    def outputs(self):
        return {name: self._info(spec) for name, spec in self.case["outputs"].items()}

    @property
    def options(self):
        params = DEFAULTS.get(self.name, {}) | self.case["params"]
        a, b = params.pop("act_a", 0.0), params.pop("act_b", 0.0)
        options = {
            OPTION_NAMES.get(name, name): _option_value(value) for name, value in params.items()
        }
        if "activation" in options:
            options["activation"] = _activation(options["activation"], a, b)
        if self.name == "quantize":
            options["quantization"] = self.outputs["out"].quantization
        if self.name == "depthwise_conv2d":
            channels = self.outputs["out"].shape[options["layout"].index("C")]
            options["groups"] = channels // options.pop("depth_multiplier")
        if self.name == "pool2d":
            options["op"] = options.pop("kind")
            options["count_padding"] = not options.pop("exclude_padding")
        return options

    def arranged(self, tensor_name, values):
        """A recorded tensor with its axes in our order."""
        if (self.name, tensor_name) != ("depthwise_conv2d", "weights"):
            return values
        # ACL's are (O, H, W) or (H, W, O), with no axis for a group's one input.
        if self.case["params"]["layout"] == "NCHW":
            return values[:, None]
        return np.moveaxis(values, -1, 0)[..., None]

    def _info(self, spec):
        shape = tuple(spec["shape"])
        if self.name == "batch_norm" and self.options["layout"] == "NCHW" and len(shape) > 2:
            # ACL's channels are on axis -3 and ours on axis 1, so keep exactly one batch axis.
            shape = (math.prod(shape[:-3]), *shape[-3:])
        quantization = None
        if "scale" in spec:
            quantization = lw.Quantization(scale=spec["scale"], zero_point=spec["offset"])
        return lw.TensorInfo(shape, DTYPES[spec["dtype"]], quantization=quantization)


def load(path):
    return json.loads((DATA / path).read_text())


def _option_value(value):
    if isinstance(value, list):
        return tuple(value)
    return OPTION_VALUES.get(value, value.lower()) if isinstance(value, str) else value


def _activation(name, a, b):
    # ACL's `a` is the upper bound of its bounded ReLUs.
    with_parameters = {
        "bounded_relu": ("clip", 0.0, a),
        "lu_bounded_relu": ("clip", b, a),
        "leaky_relu": ("leaky_relu", a),
        "elu": ("elu", a),
        "linear": ("linear", a, b),
        "tanh": ("tanh", a, b),
    }
    return lw.Activation(*with_parameters[name]) if name in with_parameters else name
