"""Integer arithmetic is exact: scaled, rounded and narrowed once, with no overflow on the way."""

import numpy as np
import pytest

import lanewise as lw
from tests.support import reference, samples
from tests.support.bounds import ROUND, exactly
from tests.support.harness import any_layouts, check
from tests.support.samples import INTEGERS, pick

ROUNDINGS = tuple(ROUND)
OVERFLOWS = ("saturate", "wrap")
EXACT_SCALES = (1.0, 1 / 2, 1 / 128, 2.0**-15, 1 / 255, float(np.float32(1 / 255)), 3.0, 0.0)


def check_exact(name, a, b, dtype, layouts=("contiguous",), **options):
    expected = exactly(reference.integer_arithmetic(name, a, b, dtype, **options))
    check(getattr(lw, name), a, b, dtype=dtype, **options, expected=expected, layouts=layouts)


def edge_values(dtype):
    limits = np.iinfo(dtype)
    edges = {limits.min, limits.min + 1, limits.max // 2, limits.max - 1, limits.max}
    return np.array(sorted(edges | {n for n in (-3, -1, 0, 1, 2, 127) if n >= limits.min}), dtype)


@pytest.mark.parametrize("overflow", OVERFLOWS)
@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("scale", [1.0, 1 / 16, 1 / 255, 0.3])
@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_every_pair_of_bytes(dtype, scale, rounding, overflow):
    every = np.arange(256).astype(dtype)
    a, b = np.repeat(every, 256), np.tile(every, 256)
    check_exact("multiply", a, b, dtype, scale=scale, rounding=rounding, overflow=overflow)


@pytest.mark.parametrize("overflow", OVERFLOWS)
@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("name", ["multiply", "add", "subtract"])
def test_the_ends_of_each_type(name, dtype, overflow):
    edges = edge_values(dtype)
    check_exact(name, edges[:, None], edges, dtype, overflow=overflow)


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("scale", [1 / 255, 1 / 8])
@pytest.mark.parametrize("dtype", INTEGERS[2:])
def test_scales_are_exact_in_wide_types(rng, dtype, scale, rounding):
    values = np.concatenate([edge_values(dtype), samples.tensor(rng, (60,), dtype)])
    check_exact("multiply", values[:, None], values, dtype, scale=scale, rounding=rounding)


@pytest.mark.parametrize("bits", [1, 7, 15, 16, 31, 40, 63, 64, 100])
def test_shifts_as_wide_as_the_product_and_beyond(rng, bits):
    a, b = (samples.tensor(rng, (300,), "int32") for _ in range(2))
    check_exact("multiply", a, b, "int32", scale=2.0**-bits)


@pytest.mark.parametrize("draw", range(7))
@pytest.mark.parametrize("family", samples.SHAPES)
def test_random_case(rng, family, draw):
    shape = samples.shape(rng, family)
    # The reference is slow for wide types, since it then needs Python's own integers.
    types = INTEGERS if np.prod(shape) < 100_000 else INTEGERS[:4]
    first = pick(rng, types)
    second, result = (pick(rng, [first, pick(rng, types)]) for _ in range(2))
    a = samples.tensor(rng, shape, first)
    b = samples.tensor(rng, pick(rng, [shape, samples.broadcastable(rng, shape)]), second)
    options = {
        "scale": pick(rng, EXACT_SCALES),
        "rounding": pick(rng, ROUNDINGS),
        "overflow": pick(rng, OVERFLOWS),
    }
    name = pick(rng, ["multiply", "multiply", "add", "subtract"])
    check_exact(name, a, b, result, any_layouts(rng), **options)


@pytest.mark.parametrize("scale", [0.3, 2.5, 1e-9, 1e9 + 0.5])
@pytest.mark.parametrize("dtype", ["int16", "uint32", "int64"])
def test_other_scales_apply_in_float64(rng, dtype, scale):
    a, b = (samples.tensor(rng, (500,), dtype) for _ in range(2))
    check_exact("multiply", a, b, dtype, scale=scale)


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "int64"])
def test_divide_rounds_the_true_quotient(rng, dtype, rounding):
    values = np.concatenate([edge_values(dtype), samples.tensor(rng, (80,), dtype)])
    check_exact("divide", values[:, None], values[values != 0], dtype, rounding=rounding)


def test_dividing_by_zero_saturates():
    a, zeros = np.int16([5, -5, 0]), np.zeros(3, np.int16)
    check(lw.divide, a, zeros, dtype="int16", expected=exactly([32767, -32768, 0], "int16"))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint32", "int64"])
def test_a_python_integer_is_never_narrowed(rng, dtype):
    x = np.concatenate([edge_values(dtype), samples.tensor(rng, (40,), dtype)])
    # One signature with many values, so a kernel must not have assumed the first one's range.
    for number in (2, 300, -1, 70_000, -(2**40), 2**63 - 1, 3):
        expected = reference.integer_arithmetic("multiply", x, np.int64(number), dtype)
        check(lw.multiply, x, number, expected=exactly(expected))


def test_bool_multiplies_as_and_and_adds_as_or(rng):
    a, b = (samples.tensor(rng, (150,), "bool") for _ in range(2))
    check(lw.multiply, a, b, expected=exactly(a & b))
    check(lw.add, a, b, expected=exactly(a | b))


def test_any_nonzero_byte_is_true():
    mask = np.uint8([0, 1, 2, 255] * 10).view(bool)
    assert lw.multiply(mask, np.full(40, 3, np.int16)).tolist() == [0, 3, 3, 3] * 10


def test_fused_activation_sees_the_product_before_it_is_narrowed():
    a, b = np.int8([100, -100, 3, -3]), np.int8([2, 2, 2, 2])
    expected = exactly([-56, 0, 6, 0], "int8")
    check(lw.multiply, a, b, overflow="wrap", activation="relu", expected=expected)
