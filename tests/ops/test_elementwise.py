"""A user's own formula, as an operator and as an activation."""

import math

import numpy as np
import pytest

import lanewise as lw
from tests.support import reference, samples
from tests.support.bounds import Estimate, exactly
from tests.support.harness import any_layouts, check

MATH = {
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "tanh": np.tanh,
    "erf": np.vectorize(math.erf),
    "sigmoid": reference.ACTIVATIONS["sigmoid"],
    "sqrt": np.sqrt,
    "abs": np.abs,
    "floor": np.floor,
    "ceil": np.ceil,
    "round": np.rint,
}

# Each takes the math module to use, so NumPy can evaluate the same text.
FORMULAS = {
    "arithmetic": lambda m, a, b: (a + b) * (a - b) / 4,
    "reflected": lambda m, a, b: 1 - (2 + 3 * -a) + 8 / (b * b + 1),
    "whole_powers": lambda m, a, b: a**2 + b**3 + a**0 + (b * b + 1) ** -2,
    "real_powers": lambda m, a, b: abs(a) ** 0.5 + 2**b + (abs(a) + 1) ** (b / 4),
    "extremes": lambda m, a, b: m.minimum(a, b) - m.maximum(a, 1) + m.clip(b, -1, 2),
    "order": lambda m, a, b: m.where((a < b) & (a >= -2), a, m.where(a <= 0, 1, b)),
    "equality": lambda m, a, b: m.where((a == b) | ~(a > 1) & (b != 0), 3, -1.5),
    "unused_argument": lambda m, a, b: b,
}


@lw.elementwise
def gate(a, b):
    """Scale `a` by a soft sign of `b`."""
    return a * lw.math.tanh(b) + 1


def gate_reference(a, b, dtype):
    product = reference.real(a) * np.tanh(reference.real(b))
    error = 8 * reference.precision_of(a, b, dtype) * (abs(product) + 1)
    return Estimate(product + 1, error).stored(dtype)


@pytest.mark.parametrize("family", samples.SHAPES)
def test_a_formula_is_a_full_operator(rng, family):
    shape = samples.shape(rng, family)
    a = samples.tensor(rng, shape, samples.pick(rng, ["float32", "float16", "int16", "quint8"]))
    b, dtype = (
        samples.tensor(rng, samples.broadcastable(rng, shape)),
        samples.pick(rng, samples.FLOATS),
    )
    check(gate, a, b, dtype=dtype, expected=gate_reference(a, b, dtype), layouts=any_layouts(rng))


def test_operands_may_be_named_or_scalar(rng):
    a = samples.tensor(rng, (40,))
    for b in (0.5, -2.0, 0.5):
        gate_reference(a, np.float32(b), "float32").verify(gate(b=b, a=a))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", MATH)
def test_math_is_within_a_few_roundings(name, dtype):
    magnitudes = np.concatenate([np.arange(0, 30, 1 / 64), np.geomspace(1e-30, 1e30, 1001)])
    x = np.concatenate([magnitudes, -magnitudes, [np.inf, -np.inf, np.nan]]).astype(dtype)
    with np.errstate(all="ignore"):
        value = MATH[name](x.astype(float))
    spacing = reference.precision_of(x) * abs(value) + np.finfo(dtype).tiny
    error = 0 if name in ("abs", "floor", "ceil", "round") else 4 * spacing
    formula = lw.elementwise(lambda x: getattr(lw.math, name)(x))
    check(formula, x, expected=Estimate(value, error).stored(dtype))


@pytest.mark.parametrize("name", FORMULAS)
def test_python_operators(rng, name):
    a, b = (rng.integers(-8, 8, 300).astype(np.float32) / 2 for _ in range(2))
    formula = lw.elementwise(lambda a, b: FORMULAS[name](lw.math, a, b))
    expected = FORMULAS[name](np, a.astype(float), b.astype(float))
    np.testing.assert_allclose(formula(a, b), expected, rtol=1e-5, atol=1e-5)


def test_a_formula_of_one_argument_is_an_activation():
    halve = lw.elementwise(lambda x: x / 2)
    x, one = np.float32([[2], [6]]), np.float32([1])
    assert lw.activate(x, halve).tolist() == [[1], [3]]
    assert lw.multiply(x, x, activation=halve).tolist() == [[2], [18]]
    assert lw.batch_norm(x, one, one, epsilon=0, activation=halve).tolist() == [[0.5], [2.5]]
    assert not lw.activate.validate(x, gate)


def test_formulas_that_differ_only_in_a_captured_value_are_distinct():
    def adder(amount):
        return lw.elementwise(lambda x: x + amount)

    x = np.zeros(3, np.float32)
    for amount in (1.0, 2.0, 1.0 + 2.0**-20):
        check(adder(amount), x, expected=exactly([amount] * 3, "float32"))


def test_the_operator_keeps_its_functions_name_and_docstring():
    assert (gate.__name__, gate.__doc__) == ("gate", "Scale `a` by a soft sign of `b`.")
    assert gate.validate(np.ones(2), np.ones(3)).message.startswith("gate: ")


@pytest.mark.parametrize(
    "formula",
    [
        pytest.param(lambda x: x if x > 0 else -x, id="if"),
        pytest.param(lambda x: max(x, 0), id="builtin max"),
        pytest.param(lambda x: math.exp(x), id="standard math"),
        pytest.param(lambda x: None, id="no result"),
        pytest.param(lambda x: "x", id="text"),
    ],
)
def test_a_formula_that_cannot_be_traced_is_refused(formula):
    with pytest.raises(lw.ConfigurationError):
        lw.elementwise(formula)(np.ones(3, np.float32))
