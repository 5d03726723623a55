"""activate, over the whole range of each type."""

import numpy as np
import pytest

import lanewise as lw
from tests.support import reference, samples
from tests.support.bounds import Estimate, exactly, narrow
from tests.support.harness import check

every_activation = pytest.mark.parametrize("activation", samples.ACTIVATIONS, ids=str)


def check_activate(x, activation, **result):
    dtype = result.get("dtype") or x.dtype.name
    precision = reference.precision_of(x, dtype)
    estimate = reference.activate(
        Estimate(reference.real(x)), activation[0], activation[1:], precision
    )
    expected = estimate.stored(dtype, result.get("quantization"))
    check(lw.activate, x, activation=lw.Activation(*activation), **result, expected=expected)


@every_activation
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_from_tiny_to_huge(activation, dtype):
    magnitudes = np.concatenate([np.linspace(0, 20, 2001), np.geomspace(1e-30, 1e30, 2001)])
    edges = [87, 88.7, 89, 103, 104, 709, 710, 745, 746]
    x = np.concatenate([magnitudes, edges, [np.nan]])
    check_activate(np.concatenate([x, -x]).astype(dtype), activation)


@every_activation
def test_every_finite_float16(activation):
    every = np.arange(2**16, dtype=np.uint16).view(np.float16)
    check_activate(every[np.isfinite(every)], activation)


@pytest.mark.parametrize(
    ("name", "limits"),
    [
        ("relu", [0, np.inf]),
        ("sigmoid", [0, 1]),
        ("tanh", [-1, 1]),
        ("softplus", [0, np.inf]),
        ("hard_sigmoid", [0, 1]),
        ("sqrt", [np.nan, np.inf]),
    ],
)
def test_limits_at_infinity(name, limits):
    x = np.float32([-np.inf, np.inf])
    check(lw.activate, x, activation=name, expected=exactly(limits, "float32"))


@pytest.mark.parametrize("activation", samples.FUSED_ACTIVATIONS, ids=str)
@pytest.mark.parametrize("kind", ["quint8", "qint16"])
def test_every_quantized_value(rng, kind, activation):
    every = np.arange(256 if kind == "quint8" else 2**16).astype(kind[1:])
    x = lw.Quantized(every, samples.quantization(rng, kind[1:]))
    check_activate(x, activation, **samples.result_options(rng, kind, span=8))


@pytest.mark.parametrize("name", ["identity", "relu", "abs", "square"])
@pytest.mark.parametrize("dtype", ["int8", "uint16", "int64"])
def test_whole_activations_keep_an_integer_type_and_saturate(rng, dtype, name):
    x = samples.tensor(rng, (500,), dtype)
    expected = narrow(reference.ACTIVATIONS[name](x.astype(object)), dtype)
    check(lw.activate, x, activation=name, expected=exactly(expected))


@pytest.mark.parametrize(
    "activation",
    [("swish",), ("clip", 1), ("clip", 2, 1), ("relu", 1), ("elu", "a"), ("linear", np.nan, 0)],
    ids=str,
)
def test_a_bad_activation_is_refused(activation):
    with pytest.raises(lw.ConfigurationError, match=activation[0]):
        lw.activate(np.ones(3), lw.Activation(*activation))


def test_parameters_are_not_confused_between_calls():
    x = np.float32([-4, 4])
    for slope in (0.5, 0.25, 0.5, 2.0):
        assert lw.activate(x, lw.Activation("leaky_relu", slope)).tolist() == [-4 * slope, 4]
