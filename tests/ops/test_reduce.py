"""reduce, for every operation, type, choice of axes and layout."""

import itertools
import math

import numpy as np
import pytest

import lanewise as lw
from tests.support import reference, samples
from tests.support.bounds import Estimate, exactly, stored_values
from tests.support.guarded import LAYOUTS
from tests.support.harness import any_layouts, check
from tests.support.samples import COMPLEX, FLOATS, INTEGERS, QUANTIZED, pick

ACCUMULATIONS = ("sum", "mean", "sum_square", "prod")
SELECTIONS = ("min", "max", "argmin", "argmax")
OPS = ACCUMULATIONS + SELECTIONS
REAL_KINDS = ("bool", *INTEGERS, *FLOATS, "quint8", "qint16")


def terms(rng, shape, kind, op):
    """Sample values. Those of a product neither overflow nor wrap to zero."""
    x = samples.tensor(rng, shape, kind)
    if op != "prod":
        return x
    if kind in INTEGERS:
        return np.asarray(x | 1)
    if kind == "bool":
        return np.asarray(rng.random(shape) < 0.98)
    near_one = np.exp(rng.standard_normal(shape) / math.sqrt(math.prod(shape) + 1) / 4)
    if kind in QUANTIZED:
        return lw.Quantized(np.rint(64 * near_one + 9).astype(kind[1:]), lw.Quantization(1 / 64, 9))
    return np.asarray(near_one * np.sign(reference.real(x))).astype(kind)


def expectation(x, op, axis, keepdims=False, dtype=None, quantization=None):
    values, kept = stored_values(x), getattr(x, "quantization", None)
    if op in SELECTIONS:
        selected = reference.select(values, op, axis, keepdims)
        return exactly(selected, dtype, None if op.startswith("arg") else kept)
    whole = kept is None and values.dtype.kind in "biu"
    if dtype is None and whole:
        dtype = "float64" if op == "mean" else values.sum().dtype.name
    dtype = dtype or (values.dtype.name if kept is None else "float32")
    if whole and dtype in INTEGERS and quantization is None:
        return exactly(reference.integer_reduce(x, op, axis, dtype, keepdims))
    estimate = reference.reduce(x, op, axis, reference.precision_of(x, dtype), keepdims)
    return estimate.stored(dtype, quantization)


def check_reduce(x, op, axis, layouts=("contiguous",), **options):
    expected = expectation(x, op, axis, **options)
    check(lw.reduce, x, op=op, axis=axis, **options, expected=expected, layouts=layouts)


@pytest.mark.parametrize("kind", REAL_KINDS)
@pytest.mark.parametrize("op", OPS)
def test_each_type_along_the_inner_and_the_outer_axis(rng, op, kind):
    x = terms(rng, (83, 301), kind, op)
    check_reduce(x, op, axis=0)
    check_reduce(x, op, axis=1)


@pytest.mark.parametrize("kind", COMPLEX)
@pytest.mark.parametrize("op", ["sum", "mean", "prod"])
@pytest.mark.parametrize("axis", [0, 1, None])
def test_complex(rng, axis, op, kind):
    check_reduce(terms(rng, (19, 75), kind, op), op, axis)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("op", ["sum", "argmax"])
def test_each_layout(rng, op, layout):
    x = samples.tensor(rng, (5, 21, 37), "int16")
    for axis in (0, 1, 2, None):
        check_reduce(x, op, axis, layouts=(layout,))


@pytest.mark.parametrize("op", ["mean", "argmin"])
def test_every_subset_of_axes(rng, op):
    x = samples.tensor(rng, (3, 5, 6, 19))
    for count in range(5):
        for axes in itertools.combinations(range(4), count):
            check_reduce(x, op, axes, keepdims=count % 2 == 1)


@pytest.mark.parametrize(
    ("op", "kind"), [("sum", "float32"), ("max", "int8"), ("argmin", "uint16")]
)
def test_every_length_of_tail(rng, op, kind):
    for length in [*range(1, 70), 127, 128, 129, 255, 256, 257]:
        x = samples.tensor(rng, (19, length), kind)
        check_reduce(x, op, axis=1)
        check_reduce(x, op, axis=0)


@pytest.mark.parametrize("draw", range(12))
@pytest.mark.parametrize("family", [name for name in samples.SHAPES if name != "empty"])
def test_random_case(rng, family, draw):
    shape = samples.shape(rng, family)
    op, kind = pick(rng, OPS), pick(rng, ["float32", pick(rng, REAL_KINDS)])
    rank = len(shape)
    some_axes = tuple(axis - rank for axis in range(rank) if rng.random() < 0.5)
    axis = pick(rng, [None, some_axes, *([0, -1, int(rng.integers(rank))] if rank else [])])
    x = terms(rng, shape, kind, op)
    check_reduce(x, op, axis, any_layouts(rng), keepdims=pick(rng, [False, True]))


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((700_001,), 0),
        ((2, 300_007), 1),
        ((200_003, 3), 0),
        ((9001, 70), 0),
        ((40, 7, 2003), (0, 2)),
    ],
    ids=str,
)
def test_a_split_sum_counts_every_element_once(rng, shape, axis):
    # Small whole numbers add without rounding, so no tolerance can hide a lost element.
    x = rng.integers(1, 8, shape).astype(np.float32)
    expected = exactly(x.sum(axis, np.float64), "float32")
    check(lw.reduce, x, op="sum", axis=axis, expected=expected)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16", "int32"])
@pytest.mark.parametrize("op", ["sum", "sum_square"])
def test_narrow_accumulators_do_not_overflow(op, dtype):
    limits = np.iinfo(dtype)
    x = np.full((140_000, 5), limits.min or limits.max, dtype)
    check_reduce(x, op, axis=0)
    check_reduce(x, op, axis=None)


@pytest.mark.parametrize("op", ACCUMULATIONS)
@pytest.mark.parametrize(
    ("kind", "result"),
    [
        ("int32", "int32"),
        ("int16", "uint8"),
        ("int64", "int64"),
        ("uint8", "float32"),
        ("float16", "float32"),
        ("float32", "float64"),
        ("float32", "qint16"),
        ("quint8", "quint8"),
    ],
)
def test_a_chosen_result_type(rng, kind, result, op):
    x = terms(rng, (40, 9), kind, op)
    check_reduce(x, op, axis=1, **samples.result_options(rng, result, span=100))


@pytest.mark.parametrize("op", ["argmin", "argmax"])
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("shape", [(40, 300), (300, 3), (2, 200_000), (100_000, 5)], ids=str)
def test_the_first_of_equal_values_wins(rng, shape, dtype, op):
    rare = rng.random(shape) < 8 / max(shape)
    x = (rare if op == "argmax" else ~rare).astype(dtype)
    for axis in (0, 1, None):
        check_reduce(x, op, axis)


@pytest.mark.parametrize("op", SELECTIONS)
@pytest.mark.parametrize("dtype", ["float32", "int16", "uint64"])
def test_rows_that_hold_only_the_identity(op, dtype):
    limits = (-np.inf, np.inf) if dtype == "float32" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    x = np.repeat(np.array(limits, dtype)[:, None], 37, axis=1)
    check_reduce(x, op, axis=1)
    check_reduce(np.ascontiguousarray(x.T), op, axis=0)


@pytest.mark.parametrize("op", OPS)
def test_an_empty_result(op):
    check_reduce(np.empty((0, 5), np.float32), op, axis=1)


@pytest.mark.parametrize("axis", [0, 1, None])
@pytest.mark.parametrize("op", ["sum", "max", "argmax"])
def test_a_broadcast_input(rng, op, axis):
    check_reduce(np.broadcast_to(samples.tensor(rng, (45,)), (30, 45)), op, axis)


@pytest.mark.parametrize("axis", [0, 1, None])
@pytest.mark.parametrize("op", ["sum", "max", "argmax"])
def test_per_channel_quantization_is_reduced_by_real_value(rng, op, axis):
    quantization = lw.Quantization(rng.uniform(0.01, 1, 6), rng.integers(-9, 9, 6), axis=0)
    x = lw.Quantized(samples.tensor(rng, (6, 50), "int8"), quantization)
    y = lw.reduce(x, op, axis)
    if op == "sum":
        expected = reference.reduce(x, op, axis, reference.SINGLE)
    else:
        selected = reference.select(reference.real(x), op, axis)
        expected = Estimate(selected, reference.SINGLE * abs(selected))
    expected.stored("float64").verify(reference.real(y))
