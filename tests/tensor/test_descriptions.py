"""TensorInfo, Quantization and Quantized."""

import pickle

import numpy as np
import pytest

import lanewise as lw

Q = lw.Quantization(0.5, 3)
PER_CHANNEL = lw.Quantization([0.5, 0.25], [0, 1], axis=0)


@pytest.mark.parametrize("spelling", ["float32", "f4", np.float32, np.dtype("float32")], ids=repr)
def test_descriptions_are_values(spelling):
    info = lw.TensorInfo([2, np.int64(3)], spelling)
    assert (info.shape, info.dtype, info.strides) == ((2, 3), np.float32, (12, 4))
    assert {info} == {lw.TensorInfo((2, 3), "float32")} != {lw.TensorInfo((3, 2), "float32")}


def test_scales_count_as_float32():
    assert {lw.Quantization(0.1)} == {lw.Quantization(np.float32(0.1), 0)}
    assert lw.Quantization(0.1) != lw.Quantization(0.1, 1)


def test_a_quantization_does_not_change_with_the_callers_arrays():
    scales = np.float32([0.5, 0.25])
    x = lw.Quantized(np.int8([4, 4]), lw.Quantization(scales, axis=0))
    scales[:] = 9
    assert lw.dequantize(x).tolist() == [2, 1]


def test_quantized_shares_the_callers_memory():
    stored = np.int8([1, 2])
    assert lw.Quantized(stored, Q).values is stored


@pytest.mark.parametrize(
    "value",
    [Q, PER_CHANNEL, lw.TensorInfo((2,), "int8", quantization=Q), lw.Activation("clip", 0, 6)],
    ids=repr,
)
def test_descriptions_can_be_sent_to_another_process(value):
    assert pickle.loads(pickle.dumps(value)) == value


@pytest.mark.parametrize(
    ("kind", "arguments", "blamed"),
    [
        (lw.TensorInfo, ((-1,), "float32"), "shape"),
        (lw.TensorInfo, ((1.5,), "float32"), "shape"),
        (lw.TensorInfo, (None, "float32"), "shape"),
        (lw.TensorInfo, ((1,) * 9, "float32"), "shape"),
        (lw.TensorInfo, ((2**40, 2**40), "float32"), "shape"),
        (lw.TensorInfo, ((1,), "float8"), "dtype"),
        (lw.TensorInfo, ((1,), object), "dtype"),
        (lw.TensorInfo, ((1,), "float32", Q), "quantization"),
        (lw.TensorInfo, ((3,), "int8", PER_CHANNEL), "quantization"),
        (lw.Quantization, (0.0,), "scale"),
        (lw.Quantization, (-1.0,), "scale"),
        (lw.Quantization, (np.nan,), "scale"),
        (lw.Quantization, (1e300,), "scale"),
        (lw.Quantization, ("0.5",), "scale"),
        (lw.Quantization, (0.5, 0.5), "zero_point"),
        (lw.Quantization, ([1, 2], [0, 0, 0], 0), "zero_point"),
        (lw.Quantization, ([1, 2],), "axis"),
        (lw.Quantized, (np.ones(2), Q), "dtype"),
        (lw.Quantized, (np.int8([1]), 0.5), "quantization"),
        (lw.Quantized, (np.int8([1]), lw.Quantization(1, 200)), "zero_point"),
        (lw.Quantized, (np.int8(1), PER_CHANNEL), "axis"),
    ],
)
def test_a_bad_description_is_refused(kind, arguments, blamed):
    with pytest.raises(lw.ConfigurationError, match=blamed):
        kind(*arguments)


def test_values_reshaped_behind_a_quantization_are_refused():
    x = lw.Quantized(np.zeros((2, 50), np.int8), PER_CHANNEL)
    lw.dequantize(x), lw.dequantize(x)
    x.values.resize((50, 2))
    with pytest.raises(lw.ConfigurationError, match="dequantize: "):
        lw.dequantize(x)
