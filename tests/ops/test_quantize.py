"""quantize and dequantize, per tensor and per channel."""

import numpy as np
import pytest

import lanewise as lw
from tests.support import reference, samples
from tests.support.bounds import Estimate, exactly
from tests.support.harness import any_layouts, check
from tests.support.samples import FLOATS, QUANTIZED, pick

STORED = ("uint8", "int8", "uint16", "int16", "int32")


def nearly(x):
    real = reference.real(x)
    return Estimate(real, 2 * reference.precision_of(x) * abs(real))


def per_channel(rng, shape, axis):
    channels = shape[axis]
    return lw.Quantization(rng.uniform(0.02, 0.2, channels), rng.integers(0, 99, channels), axis)


@pytest.mark.parametrize("dtype", STORED)
@pytest.mark.parametrize("kind", [*FLOATS, "uint8", "qint8"])
def test_quantize_each_type(rng, kind, dtype):
    x, q = samples.tensor(rng, (9, 77), kind), samples.quantization(rng, dtype)
    check(lw.quantize, x, quantization=q, dtype=dtype, expected=nearly(x).stored(dtype, q))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kind", QUANTIZED)
def test_dequantize_rounds_once(rng, kind, dtype):
    x = samples.tensor(rng, (9, 77), kind)
    estimate = Estimate(reference.real(x)) if dtype in ("float32", "float64") else nearly(x)
    check(lw.dequantize, x, dtype=dtype, expected=estimate.stored(dtype))


@pytest.mark.parametrize("draw", range(2))
@pytest.mark.parametrize("family", [s for s in samples.SHAPES if s not in ("scalar", "empty")])
def test_per_channel_round_trip(rng, family, draw):
    shape, dtype = samples.shape(rng, family), pick(rng, STORED[:4])
    x, q = samples.tensor(rng, shape), per_channel(rng, shape, pick(rng, [0, -1, len(shape) // 2]))
    layouts = any_layouts(rng)
    expected = nearly(x).stored(dtype, q)
    check(lw.quantize, x, quantization=q, dtype=dtype, expected=expected, layouts=layouts)

    stored = lw.Quantized(expected.low, q)
    expected = Estimate(reference.real(stored)).stored("float32")
    check(lw.dequantize, stored, expected=expected, layouts=layouts)


def test_per_channel_operands_broadcast_with_their_scales(rng):
    a = lw.Quantized(samples.tensor(rng, (5, 33), "int8"), per_channel(rng, (5, 33), 0))
    b = lw.Quantized(samples.tensor(rng, (4, 1, 33), "uint8"), per_channel(rng, (4, 1, 33), -1))
    q = per_channel(rng, (4, 5, 33), 0)
    expected = reference.arithmetic("multiply", a, b, reference.SINGLE).stored("int16", q)
    check(lw.multiply, a, b, dtype="int16", quantization=q, expected=expected)


@pytest.mark.parametrize("dtype", STORED)
def test_values_beyond_the_range_clamp(dtype):
    x, q = np.float32([-np.inf, -3e38, -3e9, 3e9, 3e38, np.inf] * 7), lw.Quantization(0.5, 7)
    limits = np.iinfo(dtype)
    expected = exactly(np.where(x < 0, limits.min, limits.max), dtype, q)
    check(lw.quantize, x, quantization=q, dtype=dtype, expected=expected)


def test_quantize_divides_so_that_true_ties_go_to_even():
    # Multiplying by a rounded 1 / scale would push some of these off their tie.
    steps = np.arange(-100, 100) + 0.5
    for scale in (3.0, 7.0, 0.875, 41.0):
        y = lw.quantize(np.float32(steps * scale), lw.Quantization(scale), dtype="int8")
        assert y.values.tolist() == np.rint(steps).tolist()


def test_the_defaults_are_uint8_and_float32():
    stored = lw.quantize(np.float64([1.0]), lw.Quantization(0.5, 3))
    assert (stored.values.dtype, lw.dequantize(stored).dtype) == (np.uint8, np.float32)


def test_a_quantized_result_ignores_the_rounding_option():
    x, q = np.float32([0.5, 1.5, 2.5, 2.75]), lw.Quantization(1.0)
    options = {"rounding": "zero", "dtype": "int8", "quantization": q}
    check(lw.multiply, x, 1.0, **options, expected=exactly([0, 2, 2, 3], "int8", q))


def test_quantizations_are_not_confused_between_calls():
    stored = np.uint8([10, 20])
    for scale, zero_point in [(0.5, 0), (0.25, 0), (0.5, 10), (0.5, 0)] * 2:
        real = lw.dequantize(lw.Quantized(stored, lw.Quantization(scale, zero_point)))
        assert real.tolist() == [(10 - zero_point) * scale, (20 - zero_point) * scale]
