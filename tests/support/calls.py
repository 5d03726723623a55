"""One ordinary call of each operator, for the rules that hold for all of them."""

from dataclasses import dataclass

import numpy as np
import pytest

import lanewise as lw
from tests.support import samples
from tests.support.bounds import stored_values


@dataclass(frozen=True)
class Call:
    operator: object
    tensors: dict
    options: dict

    def __call__(self, **changes):
        return self.operator(**self.tensors | self.options | changes)

    def validate(self, **changes):
        return self.operator.validate(**self.tensors | self.options | changes)

    def configure(self, **changes):
        return self.operator.configure(**self.tensors | self.options | changes)

    @property
    def name(self):
        return self.operator.__name__


@lw.elementwise
def gate(a, b):
    return a * lw.math.tanh(b) + 1


def make_call(name, rng, shape=(6, 37)):
    """A call with every argument spelled out. Calls of one name and shape differ only in data."""
    x, y = (samples.tensor(rng, shape) for _ in range(2))
    q = lw.Quantization(0.05, 100)
    result = {"dtype": None, "quantization": None}
    policies = {"scale": 0.5, "overflow": "saturate", "rounding": "zero", "activation": "relu"}
    normalization = {"epsilon": 1e-5, "layout": "NCHW"}
    match name:
        case "multiply" | "add" | "subtract" | "divide":
            tensors, options = {"a": x, "b": y}, policies | result
        case "reduce":
            tensors, options = {"x": x}, {"op": "sum", "axis": 0, "keepdims": False} | result
        case "l2_normalize":
            tensors, options = {"x": x}, {"axis": -1, "epsilon": 1e-6} | result
        case "batch_norm":
            tensors = {"x": x} | samples.statistics(rng, shape[1])
            options = normalization | {"activation": "relu"} | result
        case "fuse_batch_norm":
            vectors = samples.statistics(rng, shape[0], optional=("bias", "gamma", "beta"))
            tensors = {"weights": x} | vectors
            options = normalization | {"kind": "conv", "groups": 1}
        case "activate":
            tensors, options = {"x": x}, {"activation": "gelu"} | result
        case "quantize":
            tensors, options = {"x": x}, {"quantization": q, "dtype": "uint8"}
        case "dequantize":
            stored = lw.Quantized(samples.tensor(rng, shape, "uint8"), q)
            tensors, options = {"x": stored}, {"dtype": "float32"}
        case "gate":
            return Call(gate, {"a": x, "b": y}, result)
    return Call(getattr(lw, name), tensors, options)


CORE = ("multiply", "reduce", "l2_normalize", "batch_norm", "fuse_batch_norm")
OTHERS = ("add", "subtract", "divide", "activate", "quantize", "dequantize", "gate")

core_operators = pytest.mark.parametrize("name", CORE)
every_operator = pytest.mark.parametrize("name", CORE + OTHERS)


def each_result(results):
    return results if isinstance(results, tuple) else (results,)


def bits(results):
    """A snapshot that compares equal only for identical results."""
    return [stored_values(result).tobytes() for result in each_result(results)]


def blank_like(results):
    """An `out` for the given results, filled with sevens."""
    if isinstance(results, tuple):
        return tuple(map(blank_like, results))
    if isinstance(results, lw.Quantized):
        return lw.Quantized(blank_like(results.values), results.quantization)
    return np.full_like(results, 7)
