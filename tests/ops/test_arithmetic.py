"""multiply, add, subtract and divide on floats, complex numbers and quantized tensors."""

import itertools

import numpy as np
import pytest

import lanewise as lw
from tests.support import reference, samples
from tests.support.bounds import Estimate, exactly
from tests.support.guarded import LAYOUTS
from tests.support.harness import any_layouts, check
from tests.support.samples import COMPLEX, FLOATS, INTEGERS, QUANTIZED, pick

NAMES = tuple(reference.ARITHMETIC)


def check_arithmetic(name, a, b, dtype, layouts=("contiguous",), **options):
    precision = reference.precision_of(a, b, dtype)
    estimate = reference.arithmetic(name, a, b, precision, options.get("scale", 1.0))
    rounding = options.get("rounding", "nearest_even")
    expected = estimate.stored(dtype, options.get("quantization"), rounding)
    check(getattr(lw, name), a, b, dtype=dtype, **options, expected=expected, layouts=layouts)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", ["float16", "float32", "complex64", "quint8"])
def test_each_layout(rng, kind, layout):
    a, b = (samples.tensor(rng, (3, 21, 37), kind) for _ in range(2))
    options = samples.result_options(rng, kind, span=64)
    check_arithmetic("multiply", a, b, **options, layouts=("contiguous", layout))


@pytest.mark.parametrize("kind", [*FLOATS, *COMPLEX, "qint8"])
def test_every_length_of_tail(rng, kind):
    options = samples.result_options(rng, kind, span=64)
    for length in [*range(70), 127, 128, 129, 255, 256, 257]:
        a, b = (samples.tensor(rng, (length,), kind) for _ in range(2))
        check_arithmetic("multiply", a, b, **options)


@pytest.mark.parametrize("draw", range(8))
@pytest.mark.parametrize("family", samples.SHAPES)
def test_random_case(rng, family, draw):
    shape = samples.shape(rng, family)
    shapes = [shape, pick(rng, [shape, samples.broadcastable(rng, shape)])]
    rng.shuffle(shapes)
    first = pick(rng, FLOATS * 2 + COMPLEX + QUANTIZED)
    kinds = [first, pick(rng, [first, pick(rng, FLOATS + INTEGERS + QUANTIZED)])]
    result = pick(rng, COMPLEX if first in COMPLEX else [first, pick(rng, FLOATS + QUANTIZED)])
    name = pick(rng, ("multiply", *NAMES))
    a, b = (samples.tensor(rng, *each) for each in zip(shapes, kinds, strict=True))
    if name == "divide" and first in COMPLEX:
        b = samples.tensor(rng, b.shape, first)  # Dividing a complex number by zero has no answer.
    options = samples.result_options(rng, result, span=64)
    scale = pick(rng, [1.0, 1.0, 0.25, 1 / 255, 2.7])
    check_arithmetic(name, a, b, **options, scale=scale, layouts=any_layouts(rng))


@pytest.mark.parametrize("kind", ["float32", "float16", "complex64"])
@pytest.mark.parametrize("channels", [1, 2, 3, 4, 5, 24])
@pytest.mark.parametrize("per", ["channel", "pixel"])
def test_broadcast_over_interleaved_channels(rng, kind, channels, per):
    image = samples.tensor(rng, (23, 29, channels), kind)
    gain = samples.tensor(rng, (channels,) if per == "channel" else (23, 29, 1), kind)
    check_arithmetic("multiply", image, gain, kind)


def test_operands_that_are_already_broadcast(rng):
    rows = np.broadcast_to(samples.tensor(rng, (45,)), (3, 20, 45))
    columns = np.broadcast_to(samples.tensor(rng, (20, 1)), (3, 20, 45))
    check_arithmetic("subtract", rows, columns, "float32")


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", NAMES)
def test_special_values_follow_ieee(name, dtype):
    values = np.array([0.0, -0.0, 1.0, -2.5, 2.0**-14, 60000, np.inf, -np.inf, np.nan], dtype)
    a, b = values[:, None], values
    rounded_once = Estimate(reference.arithmetic(name, a, b, precision=0).value)
    check(getattr(lw, name), a, b, expected=rounded_once.stored(dtype))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_every_16_bit_float_loads_and_stores_correctly(dtype):
    every = np.arange(2**16, dtype=np.uint16).view(dtype)
    with np.errstate(all="ignore"):
        wide = every.astype(np.float32)
        # A factor of 1.5 lands half of the products on ties.
        narrowed = (wide * np.float32(1.5)).astype(dtype)
    check(lw.multiply, every, 1.0, dtype="float32", expected=exactly(wide))
    check(lw.multiply, every, 1.5, expected=exactly(narrowed))


@pytest.mark.parametrize(("dtype", "step"), [("float16", 2.0**-10), ("bfloat16", 2.0**-7)])
def test_float64_is_rounded_once_into_a_16_bit_float(dtype, step):
    # Passing through float32 would turn these into ties, which round the other way.
    x = np.array([1 + step / 2 + 2.0**-40, 1 + 3 * step / 2 - 2.0**-40])
    check(lw.multiply, x, 1.0, dtype=dtype, expected=exactly([1 + step, 1 + step], dtype))


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("source", ["float32", "float64"])
def test_floats_saturate_into_integers_and_nan_gives_zero(source, dtype):
    edges = [sign * 2.0**bits for sign in (1, -1) for bits in (7, 8, 15, 16, 31, 32, 63, 64, 100)]
    ties = [-2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 0.49999997, 8388609]
    x = np.array([*edges, *ties, -0.7, 126.6, np.inf, -np.inf, np.nan], source)
    for rounding in ("nearest_even", "nearest_up", "zero"):
        expected = Estimate(reference.real(x)).stored(dtype, rounding=rounding)
        check(lw.multiply, x, 1.0, dtype=dtype, rounding=rounding, expected=expected)


@pytest.mark.parametrize("activation", samples.FUSED_ACTIVATIONS, ids=str)
def test_fused_activation_follows_the_scale(rng, activation):
    a, b = (samples.tensor(rng, (7, 45)) for _ in range(2))
    product = reference.arithmetic("multiply", a, b, reference.SINGLE, scale=0.5)
    estimate = reference.activate(product, activation[0], activation[1:], reference.SINGLE)
    options = {"scale": 0.5, "activation": lw.Activation(*activation)}
    check(lw.multiply, a, b, **options, expected=estimate.stored("float32"))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "complex64"])
def test_python_number_on_either_side(rng, name, dtype):
    x = samples.tensor(rng, (50,), dtype)
    number = 0.1 - 2j if dtype in COMPLEX else 0.1
    for a, b in itertools.permutations([x, number]):
        estimate = reference.arithmetic(name, a, b, reference.precision_of(x))
        check(getattr(lw, name), a, b, expected=estimate.stored(dtype))


def test_a_scalar_is_not_narrowed_to_a_16_bit_float():
    x = np.full(20, 2.0**-10, np.float16)
    check(lw.multiply, x, 2.0**20, expected=exactly(np.full(20, 1024), "float16"))
