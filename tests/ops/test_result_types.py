"""Which type, quantization and memory order a result has when the caller does not say."""

import itertools

import numpy as np
import pytest

import lanewise as lw
from tests.support import samples
from tests.support.samples import COMPLEX, INTEGERS

NUMPY_FLOATS = ("float16", "float32", "float64")
Q = lw.Quantization(0.5, 3)


def ones(dtype, shape=(3,)):
    return np.ones(shape, dtype)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        *itertools.combinations(("bool", *INTEGERS), 2),
        *itertools.combinations(NUMPY_FLOATS + COMPLEX, 2),
    ],
)
def test_promotion_within_a_family_is_numpys(a, b):
    assert lw.multiply(ones(a), ones(b)).dtype == np.result_type(a, b)


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (ones("int64"), ones("float32"), "float32"),
        (ones("float16"), ones("int32"), "float16"),
        (ones("uint8"), ones("bfloat16"), "bfloat16"),
        (ones("bfloat16"), ones("float16"), "float32"),
        (ones("uint8"), 0.5, "float32"),
        (0.5, ones("int16"), "float32"),
        (ones("int32"), 0.5, "float64"),
        (ones("uint8"), 3, "uint8"),
        (ones("bool"), 3, "int64"),
        (ones("float16"), 3.0, "float16"),
        (ones("float32"), 1j, "complex64"),
        (ones("float32"), np.float64(2), "float64"),
        (2, 3, "int64"),
        (2.0, 3, "float64"),
        (lw.Quantized(ones("uint8"), Q), lw.Quantized(ones("int8"), Q), "float32"),
    ],
)
def test_promotion_across_families(a, b, expected):
    assert lw.multiply(a, b).dtype.name == expected


@pytest.mark.parametrize("dtype", INTEGERS)
def test_operators_that_need_fractions_turn_integers_into_floats(dtype):
    x, statistics = ones(dtype, (2, 3)), ones("float32")
    results = [
        lw.divide(x, x),
        lw.l2_normalize(x),
        lw.activate(x, "sigmoid"),
        lw.batch_norm(x, statistics, statistics, epsilon=0),
    ]
    assert {y.dtype.name for y in results} == {"float32" if x.itemsize <= 2 else "float64"}


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int32", "float16", "float32"])
@pytest.mark.parametrize("op", ["sum", "mean", "prod", "min", "argmax"])
def test_reductions_have_numpys_types(op, dtype):
    assert lw.reduce(ones(dtype), op).dtype == getattr(ones(dtype), op)().dtype


def test_wider_statistics_do_not_widen_batch_norm():
    y = lw.batch_norm(ones("float16", (2, 3)), ones("float64"), ones("float32"), epsilon=0)
    assert y.dtype == np.float16


def test_only_selections_keep_a_quantization():
    x = lw.Quantized(ones("int8"), Q)
    assert lw.reduce(x, "max").quantization == lw.reduce(x, "min").quantization == Q
    for y in (lw.reduce(x, "sum"), lw.l2_normalize(x), lw.activate(x, "relu"), lw.add(x, x)):
        assert (type(y), y.dtype) == (np.ndarray, np.float32)


def test_a_quantized_result_is_stored_as_the_first_input_is():
    a, b = lw.Quantized(ones("int8"), Q), lw.Quantized(ones("uint16"), Q)
    assert lw.multiply(a, b, quantization=Q).values.dtype == np.int8
    assert lw.multiply(b, a, quantization=Q).values.dtype == np.uint16


def test_out_supplies_the_type_and_quantization():
    x = np.uint8([100, 200])
    assert lw.multiply(x, x, out=np.empty(2, np.int32)).tolist() == [10_000, 40_000]
    out = lw.Quantized(np.empty(2, np.int16), Q)
    assert lw.add(x, x, out=out).values.tolist() == [403, 803]


def test_a_full_reduction_is_an_array_of_rank_0():
    total = lw.reduce(ones("float32", (2, 3)), "sum")
    assert (type(total), total.shape, total) == (np.ndarray, (), 6)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
def test_a_new_result_follows_the_inputs_memory_order(rng, order):
    x = samples.tensor(rng, (4, 5, 6)).transpose(order)
    assert lw.multiply(x, x).strides == lw.l2_normalize(x).strides == (x * x).strides
