"""The passes that find one operator in the pieces that exporters write."""

import math

import numpy as np
import pytest

import lanewise as lw
from tests.support.graphs import data, graph_of, layers

ROOT_TWO, ONE, HALF = np.float32([2**0.5, 1, 0.5])


@pytest.fixture
def x(rng):
    return data(rng, 2, 5, 5)


ACTIVATIONS = {
    "gelu": lambda o, x: x * (o.erf(x / ROOT_TWO) + ONE) * HALF,
    "gelu, halved first": lambda o, x: 0.5 * x * (1 + o.erf(x * 0.5**0.5)),
    "gelu, halved within": lambda o, x: (o.erf(x / 2**0.5) + 1.0) * 0.5 * x,
    "silu": lambda o, x: o.activate(x, "sigmoid") * x,
    "hard_swish": lambda o, x: x * o.activate(x, "hard_sigmoid"),
}


@pytest.mark.parametrize("form", ACTIVATIONS)
def test_an_activation_is_recognised(x, form):
    assert layers(ACTIVATIONS[form], x, exact=True) == ["activate"]


NEAR_MISSES = {
    "another constant": lambda o, x: x * (o.erf(x / 1.42) + 1) * 0.5,
    "another operand": lambda o, x: o.activate(x, "sigmoid") * x[::-1],
    "a piece is an output": lambda o, x: (s := o.activate(x, "sigmoid"), s * x),
    "a constant with axes": lambda o, x: x * (o.erf(x / ROOT_TWO) + np.ones([1] * 4, "f4")) * HALF,
    "a wider constant": lambda o, x: x * (o.erf(x / ROOT_TWO) + ONE) * np.float64(0.5),
    "a scale": lambda o, x: o.multiply(x, o.activate(x, "sigmoid"), scale=2),
}


@pytest.mark.parametrize("case", NEAR_MISSES)
def test_what_only_looks_like_an_activation(x, case):
    assert layers(NEAR_MISSES[case], x) != ["activate"]


def test_a_wider_constant_counts_within_an_epilogue_too(x):
    layers(lambda o, x: NEAR_MISSES["a wider constant"](o, o.matmul(x, x)), x)


def over_root_mean_square(o, x, axis=-1, epsilon=1e-5):
    square = o.reduce(o.activate(x, "square"), "mean", axis, keepdims=True)
    return x / o.activate(square + epsilon, "sqrt")


def standardized(o, x, axis=-1, epsilon=1e-5):
    return over_root_mean_square(o, x - o.reduce(x, "mean", axis, keepdims=True), axis, epsilon)


def length(o, x, axis=-1):
    return o.activate(o.reduce(x, "sum_square", axis, keepdims=True), "sqrt")


def floored(o, x, high=math.inf):
    return o.activate(length(o, x), lw.Activation("clip", 2.0, high))


V = np.linspace(-1, 2, 5, dtype=np.float32)
NORMS = {
    "bare": (standardized, ["layer_norm"]),
    "scaled and shifted": (lambda o, x: V[::-1] + V * standardized(o, x), ["layer_norm"]),
    "two axes": (lambda o, x: standardized(o, x, (1, 2)), ["layer_norm"]),
    "scaled along another axis": (
        lambda o, x: standardized(o, x, 1) * V,
        ["layer_norm", "multiply"],
    ),
    "rms": (lambda o, x: over_root_mean_square(o, x) * V, ["rms_norm"]),
    "l2": (lambda o, x: x / length(o, x, 1), ["l2_normalize"]),
    "l2 with a floor": (lambda o, x: x / floored(o, x), ["l2_normalize"]),
    "l2, expanded": (lambda o, x: x / o.expand(floored(o, x), o.shape(x)), ["l2_normalize"]),
}


@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize("form", NORMS)
def test_a_norm_is_recognised(x, form, fixed):
    network, expected = NORMS[form]
    assert [n for n in layers(network, x, exact=True, fixed=fixed) if n != "cast"] == expected


NOT_NORMS = {
    "unequal axes": lambda o, x: over_root_mean_square(
        o, x - o.reduce(x, "mean", 1, keepdims=True)
    ),
    "a piece is an output": lambda o, x: (
        centred := x - o.reduce(x, "mean", -1, keepdims=True),
        over_root_mean_square(o, centred),
    ),
    "epsilon is a tensor": lambda o, x: standardized(o, x, epsilon=abs(V)),
    "a negative epsilon": lambda o, x: standardized(o, x, epsilon=-1e-5),
    "a wider epsilon": lambda o, x: standardized(o, x, epsilon=np.float64(1e-5)),
    "a wider scale": lambda o, x: o.multiply(standardized(o, x), V.astype("float64")),
    "a scale that enlarges": lambda o, x: standardized(o, x[..., :1]) * V,
    "a ceiling": lambda o, x: x / floored(o, x, 2.5),
}


@pytest.mark.parametrize("case", NOT_NORMS)
def test_what_only_looks_like_a_norm(x, case):
    assert {"layer_norm", "l2_normalize"}.isdisjoint(layers(NOT_NORMS[case], x))


def test_a_norm_of_integers_keeps_the_type_of_its_pieces(x):
    layers(lambda o, x: o.divide(x, length(o, x)), (x * 9).astype("int8"))


@pytest.fixture
def heads(rng):
    """A query, a transposed key, and a value. The scores are square, so any axis would fit."""
    return data(rng, 2, 3, 6, 4), data(rng, 2, 3, 4, 6), data(rng, 2, 3, 6, 5)


MASK = np.triu(np.full((6, 6), -1e4, np.float32), 1)
WEIGHTS = {
    "plain": lambda o, q, k: o.softmax(q @ k, -1),
    "the default axis": lambda o, q, k: o.softmax(q @ k),
    "divided": lambda o, q, k: o.softmax(q @ k / 2.5, 3),
    "masked": lambda o, q, k: o.softmax(MASK + HALF * (q @ k), -1),
    "scaled twice": lambda o, q, k: o.softmax((q * 0.7) @ (k * np.float32([-0.6])), -1),
}


@pytest.mark.parametrize("form", WEIGHTS)
def test_attention_is_recognised(heads, form):
    found = layers(lambda o, q, k, v: WEIGHTS[form](o, q, k) @ v, *heads, exact=True)
    assert found == ["attention"]


NOT_ATTENTION = {
    "another axis": lambda o, q, k, v: o.softmax(q @ k, -2) @ v,
    "the weights are an output": lambda o, q, k, v: (w := o.softmax(q @ k, -1), w @ v),
    "a bool mask is added": lambda o, q, k, v: o.softmax(o.add(q @ k, MASK < 0), -1) @ v,
    "a wider mask": lambda o, q, k, v: o.softmax(q @ k + MASK.astype("float64"), -1) @ v,
    "a wider scale": lambda o, q, k, v: o.softmax(q @ k * np.float64(0.5), -1) @ v,
    "a mask that enlarges": lambda o, q, k, v: o.softmax(q[:, :, :1] @ k + MASK, -1) @ v,
    "a mask that adds an axis": lambda o, q, k, v: o.softmax(q[0] @ k[0] + MASK[None, None], 2) @ v,
    "a scale from the data": lambda o, q, k, v: o.softmax(q @ k * q[0, 0, 0, 0], -1) @ v,
    "a vector": lambda o, q, k, v: o.softmax(q[0, 0, 0] @ k[0, 0], -1) @ v[0, 0],
    "a quantized scale": lambda o, q, k, v: (
        o.softmax(o.multiply(q @ k, lw.Quantized(np.int8([3]), lw.Quantization(0.1))), -1) @ v
    ),
    "a quantized key": lambda o, q, k, v: o.softmax(o.matmul(q, QUANTIZED_KEY), -1) @ v,
}
QUANTIZED_KEY = lw.Quantized(
    np.arange(24, dtype=np.int8).reshape(4, 6), lw.Quantization(np.arange(1, 7) / 99, axis=1)
)


@pytest.mark.parametrize("case", NOT_ATTENTION)
def test_what_only_looks_like_attention(heads, case):
    assert "attention" not in layers(NOT_ATTENTION[case], *heads)


def test_heads_that_matmul_refuses_are_not_shared(rng):
    q, k = data(rng, 4, 3, 3), data(rng, 2, 3, 3)
    model = graph_of(lambda o, q, k: o.softmax(q @ k, -1) @ k, q, k).compile()
    with pytest.raises(lw.ConfigurationError, match="do not broadcast"):
        model.run({"x0": q, "x1": k})


def test_heads_are_split_and_joined_without_a_copy(rng):
    def network(o, x):
        h = x.reshape(2, -1, 3, 4).transpose(0, 2, 1, 3)
        mixed = o.softmax(h @ h.transpose(0, 1, 3, 2), -1) @ h
        return o.softmax(mixed.transpose(0, 2, 1, 3).reshape(2, -1, 12), -1)

    assert layers(network, data(rng, 2, 6, 12), exact=True) == ["attention", "softmax"]
