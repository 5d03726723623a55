"""The vector math, in units in the last place of a more precise reference."""

import math

import numpy as np
import pytest

import lanewise as lw

FLOATS = [np.float32, np.float64]
SPECIAL = [0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan]

# The function, its reference, and the units in the last place that it may be off by.
FUNCTIONS = {
    "exp": (lw.math.exp, np.exp, 2),
    "expm1": (lw.math.expm1, np.expm1, 3),
    "log": (lw.math.log, np.log, 2),
    "log1p": (lw.math.log1p, np.log1p, 2.5),
    "tanh": (lw.math.tanh, np.tanh, 4),
    "erf": (lw.math.erf, np.vectorize(math.erf), 3),
    "sqrt": (lw.math.sqrt, np.sqrt, 0.51),
    "floor": (lw.math.floor, np.floor, 0),
    "ceil": (lw.math.ceil, np.ceil, 0),
    "round": (lw.math.round, np.rint, 0),
}


def samples(dtype):
    """Every binade, subnormals included, and a dense cover of where the functions bend."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    spread = np.exp2(rng.uniform(info.minexp - info.nmant, info.maxexp - 0.01, 20_000))
    limit = 1.1 * np.log(info.max)
    dense = [rng.uniform(-4, 4, 40_000), rng.uniform(-limit, limit, 20_000), np.arange(-9, 9) / 2]
    return np.concatenate([spread, -spread, *dense, SPECIAL]).astype(dtype)


def assert_within(got, exact, units):
    rounded = exact.astype(got.dtype)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    error = np.abs(got[finite] - exact[finite]) / np.spacing(np.abs(rounded[finite]))
    assert error.max() <= units


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_accuracy(name, dtype):
    function, reference, units = FUNCTIONS[name]
    x = samples(dtype)
    with np.errstate(all="ignore"):
        exact = reference(x.astype(np.longdouble if dtype is np.float64 else np.float64))
        assert_within(lw.elementwise(lambda x: function(x))(x), exact, units)


@pytest.mark.parametrize("exponent", [0, 1, 3, -2, 0.5, 1.7, -0.3, 21, 22.0])
def test_power_of_a_constant(exponent):
    x = np.array([0.0, 0.25, 1, 2.5, 19, -1, -2.5, np.inf, np.nan], np.float32)
    with np.errstate(all="ignore"):
        assert_within(lw.elementwise(lambda x: x**exponent)(x), x.astype(float) ** exponent, 2)


def test_power_of_a_tensor():
    x = np.array([0.0, 0.3, 1, 2.5, -1, -2, np.inf, np.nan], np.float32)[:, None]
    y = np.array([0, 1, 2, -3, 0.5, -1.5, np.inf, -np.inf, np.nan], np.float32)
    with np.errstate(all="ignore"):
        assert_within(lw.elementwise(lambda x, y: x**y)(x, y), x.astype(float) ** y, 1)
