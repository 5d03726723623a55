"""Random shapes, types and values, aimed at the places where a kernel changes strategy."""

import math

import ml_dtypes  # noqa: F401 (teaches NumPy the name "bfloat16")
import numpy as np

import lanewise as lw

FLOATS = ("float16", "bfloat16", "float32", "float64")
COMPLEX = ("complex64", "complex128")
INTEGERS = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")
# "quint8" is a quantized tensor stored as uint8, and so on.
QUANTIZED = ("quint8", "qint8", "quint16", "qint16")

ACTIVATIONS = (
    ("identity",),
    ("relu",),
    ("clip", -0.75, 2.5),
    ("leaky_relu", 0.125),
    ("leaky_relu", 3.0),
    ("elu", 0.75),
    ("sigmoid",),
    ("tanh",),
    ("tanh", 1.5, -0.75),
    ("softplus",),
    ("hard_swish",),
    ("hard_sigmoid",),
    ("silu",),
    ("gelu",),
    ("linear", 1.5, -0.25),
    ("abs",),
    ("square",),
    ("sqrt",),
)
# Near zero, a rounding in the operator before it decides whether sqrt gives a number or NaN.
FUSED_ACTIVATIONS = tuple(each for each in ACTIVATIONS if each != ("sqrt",))

# Inclusive ranges for each extent.
SHAPES = {
    "scalar": [],
    "tail": [(1, 140)],
    "matrix": [(1, 40), (1, 70)],
    "rank_3": [(1, 6), (1, 20), (1, 40)],
    "rank_5": [(1, 4)] * 4 + [(1, 19)],
    "rank_8": [(1, 3)] * 8,
    "empty": [(1, 4), (0, 0), (1, 20)],
    "narrow_rows": [(100, 700), (1, 4)],
    "short_rows": [(100, 300), (5, 200)],
    "image": [(1, 3), (5, 30), (5, 30), (3, 3)],
    "planes": [(1, 3), (3, 40), (1, 9), (1, 9)],
    "threaded": [(3, 5), (90, 130), (250, 300)],
    "long_rows": [(1, 3), (150_000, 200_000)],
    "tall": [(60_000, 90_000), (1, 7)],
}


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def shape(rng, family):
    return tuple(int(rng.integers(low, high + 1)) for low, high in SHAPES[family])


def broadcastable(rng, shape):
    """A shape that stretches to the given one."""
    kept = shape[rng.integers(len(shape) + 1) :] if rng.random() < 0.3 else shape
    return tuple(extent if rng.random() < 0.6 else 1 for extent in kept)


def tensor(rng, shape, kind="float32"):
    if kind in QUANTIZED:
        return lw.Quantized(tensor(rng, shape, kind[1:]), quantization(rng, kind[1:]))
    if kind in INTEGERS:
        return _integers(rng, shape, np.iinfo(kind))
    if kind == "bool":
        return np.asarray(rng.random(shape) < 0.5)
    values = 3 * rng.standard_normal(shape)
    if kind in COMPLEX:
        values = values + 3j * rng.standard_normal(shape)
    return np.asarray(values).astype(kind)


def quantization(rng, dtype, span=16.0):
    """Parameters under which the type covers about `span`, with zero somewhere inside."""
    limits = np.iinfo(dtype)
    steps = limits.max - limits.min
    zero_point = limits.min + math.floor(steps * rng.uniform(0.2, 0.8))
    return lw.Quantization(scale=span * rng.uniform(0.5, 1.5) / steps, zero_point=zero_point)


def result_options(rng, kind, span=16.0):
    """The options that ask for a result of the given kind."""
    if kind in QUANTIZED:
        return {"dtype": kind[1:], "quantization": quantization(rng, kind[1:], span)}
    return {"dtype": kind}


def statistics(rng, channels, dtype="float32", optional=("gamma", "beta")):
    """Mean, variance and the named optional vectors of a batch norm."""
    vectors = {name: tensor(rng, (channels,), dtype) for name in ("mean", *optional)}
    return vectors | {"var": rng.uniform(0.05, 4, channels).astype(dtype)}


def _integers(rng, shape, limits):
    # Shifts spread the magnitudes: uniform values would saturate nearly every product.
    size = math.prod(shape)
    values = rng.integers(limits.min, limits.max, size, limits.dtype, endpoint=True)
    values >>= rng.integers(0, limits.bits, size, limits.dtype)
    values[rng.random(size) < 0.02] = limits.min
    values[rng.random(size) < 0.02] = limits.max
    return values.reshape(shape)
