"""The hard cases of folding, and that what exporters write reaches the passes as they expect it."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import lanewise as lw
from tests.onnx.models import floats, operators_in, parse, run

NORM = "BatchNormalization <epsilon = 1.0> (c, gamma, beta, mean, var)"
CONSTANTS = {"w": [[[[2]]]], "gamma": [6], "beta": [1], "mean": [4], "var": [3]}
IMAGE, X = "float[1, 1, 1, 2]", [[[[1, -2]]]]


def test_the_bias_is_scaled():
    text = f"g ({IMAGE} x) => (y) {{ c = Conv(x, w, b)  y = {NORM} }}"
    model = parse(text, b=[5], **CONSTANTS)
    assert run(model, x=X)[0].ravel().tolist() == [10, -8]
    assert operators_in(lw.load(model), x=floats(X)) == ["conv2d"]


def test_shared_weights_are_left_alone():
    text = f"g ({IMAGE} x, {IMAGE} u) => (y, v) {{ c = Conv(x, w)  y = {NORM}  v = Conv(u, w) }}"
    results = run(parse(text, **CONSTANTS), x=X, u=[[[[3, 0]]]])
    assert [y.ravel().tolist() for y in results] == [[-5, -23], [6, 0]]


def test_a_second_consumer_sees_the_plain_result():
    text = f"g ({IMAGE} x) => (y) {{ c = Conv(x, w)  n = {NORM}  y = Add(c, n) }}"
    assert run(parse(text, **CONSTANTS), x=X)[0].ravel().tolist() == [-3, -27]


def test_a_large_mean_cancels_nothing():
    text = f"g ({IMAGE} x) => (y) {{ c = Conv(x, w)  y = {NORM.replace('1.0', '0.00001')} }}"
    constants = {"w": [[[[1]]]], "gamma": [1], "beta": [0], "mean": [10000], "var": [3e-5]}
    (y,) = run(parse(text, **constants), x=np.full((1, 1, 1, 2), 10000.001, np.float32))
    np.testing.assert_allclose(y, 0.15440809, rtol=1e-6)


@pytest.mark.parametrize(
    ("opset", "body", "operator"),
    [
        (
            11,
            """m = ReduceMean <axes = [-1]> (x)  d = Sub(x, m)  s = Pow(d, two)
            v = ReduceMean <axes = [-1]> (s)  e = Add(v, half)  r = Sqrt(e)  y = Div(d, r)""",
            "layer_norm",
        ),
        (
            11,
            """k = Transpose <perm = [0, 1, 3, 2]> (x)  p = MatMul(x, k)  s = Div(p, two)
            w = Softmax <axis = 3> (s)  n = IsNaN(w)  z = Where(n, zero, w)  y = MatMul(z, x)""",
            "attention",
        ),
        (
            13,
            """r = ReduceL2 <axes = [1]> (x)  c = Clip(r, half)  s = Shape(x)  e = Expand(c, s)
            y = Div(x, e)""",
            "l2_normalize",
        ),
        (
            13,
            """p = Constant <value_ints = [0, 0, 1, 0, 0, 0, 0, 1]> ()  q = Pad(x, p)
            c = Conv(q, weights)  y = HardSigmoid <alpha = 0.16666667> (c)""",
            "conv2d+hard_sigmoid",
        ),
    ],
    ids=lambda value: value if " " not in str(value) else "",
)
def test_pieces_become_one_layer(rng, opset, body, operator):
    weights = rng.standard_normal((4, 2, 3, 3), np.float32)
    text = f"g (float[N, 2, L, 8] x) => (y) {{ {body} }}"
    proto = parse(text, opset, zero=0, half=0.5, two=2, weights=weights)
    model, x = lw.load(proto), rng.standard_normal((1, 2, 5, 8), np.float32)
    assert operators_in(model, x=x) == [operator]
    (expected,) = ReferenceEvaluator(proto).run(None, {"x": x})
    np.testing.assert_allclose(model.run({"x": x})["y"], expected, atol=1e-5)
