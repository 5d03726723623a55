"""l2_normalize, along any axis and over the whole range of each type."""

import numpy as np
import pytest

import lanewise as lw
from tests.support import reference, samples
from tests.support.bounds import exactly
from tests.support.guarded import LAYOUTS
from tests.support.harness import any_layouts, check
from tests.support.samples import COMPLEX, FLOATS, INTEGERS, QUANTIZED, pick


def check_normalize(x, axis, dtype, layouts=("contiguous",), epsilon=1e-12, quantization=None):
    estimate = reference.l2_normalize(x, axis, reference.precision_of(x, dtype), epsilon)
    options = {"axis": axis, "epsilon": epsilon, "dtype": dtype, "quantization": quantization}
    expected = estimate.stored(dtype, quantization)
    check(lw.l2_normalize, x, **options, expected=expected, layouts=layouts)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("kind", FLOATS + COMPLEX + INTEGERS + QUANTIZED)
def test_each_type(rng, kind, axis):
    dtype = kind if kind in FLOATS + COMPLEX else "float32"
    check_normalize(samples.tensor(rng, (37, 150), kind), axis, dtype)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_each_layout(rng, axis, layout):
    check_normalize(samples.tensor(rng, (5, 21, 37)), axis, "float32", (layout,))


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_every_length_of_tail(rng, dtype, axis):
    for length in [*range(70), 127, 128, 129, 255, 256, 257]:
        check_normalize(samples.tensor(rng, (19, length), dtype), axis, dtype)


@pytest.mark.parametrize("draw", range(6))
@pytest.mark.parametrize("family", [name for name in samples.SHAPES if name != "scalar"])
def test_random_case(rng, family, draw):
    shape = samples.shape(rng, family)
    kind = pick(rng, ["float32", pick(rng, (*FLOATS, *COMPLEX, "uint8", "qint8"))])
    result = kind if kind in COMPLEX else pick(rng, ["float32", pick(rng, FLOATS + QUANTIZED)])
    check_normalize(
        samples.tensor(rng, shape, kind),
        axis=pick(rng, [-1, int(rng.integers(len(shape)))]),
        epsilon=pick(rng, [1e-12, 1e-3, 50.0]),
        layouts=any_layouts(rng),
        **samples.result_options(rng, result, span=2),
    )


@pytest.mark.parametrize("epsilon", [0.0, 1e-12, 1e-60, 1e60])
@pytest.mark.parametrize("length", [3, 40, 700])
@pytest.mark.parametrize(
    ("dtype", "exponents"),
    [("float32", (-140, 125)), ("complex64", (-120, 125)), ("float64", (-1060, 1020))],
)
def test_rows_of_every_magnitude_side_by_side(rng, dtype, exponents, length, epsilon):
    magnitudes = 2.0 ** rng.permutation(np.linspace(*exponents, 90))
    unit = np.clip(samples.tensor(rng, (90, length), "float64"), -7, 7)
    x = (unit * magnitudes[:, None] * (0.6 + 0.8j if dtype in COMPLEX else 1)).astype(dtype)
    check_normalize(x, 1, dtype, epsilon=epsilon)
    check_normalize(np.ascontiguousarray(x.T), 0, dtype, epsilon=epsilon)


@pytest.mark.parametrize("magnitude", [2.0**70, 2.0**-80])
def test_a_long_row_out_of_range(rng, magnitude):
    x = samples.tensor(rng, (400_000,)) * np.float32(magnitude)
    check_normalize(x, 0, "float32", epsilon=0.0)


def test_epsilon_is_a_floor_on_the_sum_of_squares():
    x = np.float32([[3, 4], [0, 0], [0, 16]])
    expected = exactly([[3 / 8, 4 / 8], [0, 0], [0, 1]], "float32")
    check(lw.l2_normalize, x, epsilon=64, expected=expected)


def test_the_defaults_are_the_last_axis_and_1e_12():
    y = lw.l2_normalize(np.float32([[3e-5, 4e-5], [3e-7, 4e-7]]))
    np.testing.assert_allclose(y, [[0.6, 0.8], [0.3, 0.4]], rtol=1e-6)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_bad_row_spoils_only_itself(rng, axis):
    x = samples.tensor(rng, (40, 40))
    rows = np.moveaxis(x, axis, -1)
    rows[3, 17], rows[9] = np.nan, 0
    check_normalize(x, axis, "float32", epsilon=0.0)
