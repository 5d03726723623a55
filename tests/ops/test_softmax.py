"""softmax and log_softmax, along any axes and over the whole range of each type."""

import numpy as np
import pytest

import lanewise as lw
from tests.support import layers, normalization, promises, samples
from tests.support.guarded import LAYOUTS
from tests.support.harness import any_layouts, check
from tests.support.promises import zeros
from tests.support.reference import precision_of
from tests.support.samples import FLOATS, pick

NAMES = ("softmax", "log_softmax")

both_operators = pytest.mark.parametrize("name", NAMES)
both_axes = pytest.mark.parametrize("axis", [0, 1])


def bounds(name, x, axis, dtype=None, quantization=None):
    estimate = normalization.softmax(x, axis, precision_of(x), log=name == "log_softmax")
    return estimate.stored(dtype or x.dtype, quantization)


def check_softmax(name, x, axis, layouts=("contiguous",)):
    check(getattr(lw, name), x, axis=axis, expected=bounds(name, x, axis), layouts=layouts)


def test_the_default_is_the_last_axis():
    x = np.log(np.float32([[1, 3], [1, 1]]))
    np.testing.assert_allclose(lw.softmax(x), [[0.25, 0.75], [0.5, 0.5]], rtol=1e-6)
    np.testing.assert_allclose(np.exp(lw.log_softmax(x)), lw.softmax(x), rtol=1e-6)


@both_axes
@pytest.mark.parametrize("kind", FLOATS)
def test_each_type(rng, kind, axis):
    for name in NAMES:
        check_softmax(name, samples.tensor(rng, (37, 150), kind), axis)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout(rng, layout):
    check_softmax("softmax", samples.tensor(rng, (5, 21, 37)), pick(rng, [0, 1, 2]), (layout,))


@both_axes
def test_every_length_of_tail(rng, axis):
    for length in [*range(20), 31, 32, 33, 63, 64, 65, 127, 129, 257]:
        # Far below zero, a lane of zeros beyond the tail would take over the maximum.
        check_softmax("softmax", samples.tensor(rng, (19, length)) - 200, axis)


@pytest.mark.parametrize("axis", [(1, 2), (0, 2), (-1, 0, 1)], ids=str)
def test_several_axes(rng, axis):
    check_softmax("softmax", samples.tensor(rng, (5, 7, 19)), axis)


@pytest.mark.parametrize(
    "family", ["tail", "matrix", "rank_3", "rank_5", "rank_8", "empty", "narrow_rows", "planes"]
)
@both_operators
def test_random_case(rng, name, family):
    x = samples.tensor(rng, samples.shape(rng, family), layers.any_float(rng))
    several = tuple(rng.permutation(x.ndim)[:2].tolist())
    check_softmax(name, x, pick(rng, [-1, int(rng.integers(x.ndim)), several]), any_layouts(rng))


@pytest.mark.parametrize(("family", "axis"), [("threaded", 1), ("long_rows", 1), ("tall", 0)])
def test_large_tensors(rng, family, axis):
    check_softmax(pick(rng, NAMES), samples.tensor(rng, samples.shape(rng, family)), axis)


@pytest.mark.host_only
@both_axes
def test_threads_agree(rng, axis):
    x = samples.tensor(rng, (500, 701))
    promises.check_threads_agree(lw.softmax, bounds("softmax", x, axis), x=x, axis=axis)


@both_operators
@both_axes
@pytest.mark.parametrize(
    ("kind", "offset"), [("float16", 3e4), ("float32", 1e6), ("float64", 1e12)]
)
def test_large_values_do_not_overflow(rng, kind, offset, axis, name):
    rows = samples.tensor(rng, (21, 37), "float64") * np.geomspace(1, 100, 21)[:, None]
    rows += offset * rng.choice([-1, 0, 1], (21, 1))
    check_softmax(name, np.moveaxis(rows, 1, axis).astype(kind, order="C"), axis)


@both_operators
@both_axes
@pytest.mark.parametrize("length", [5, 300])
def test_infinities_and_nan(rng, length, axis, name):
    rows = samples.tensor(rng, (21, length))
    rows[1, ::2] = rows[2, :-1] = rows[3, 1:] = rows[5] = -np.inf
    rows[7, 2], rows[9, -1], rows[20, 0] = np.nan, np.inf, np.nan
    x = np.ascontiguousarray(np.moveaxis(rows, 1, axis))
    check_softmax(name, x, axis)
    assert not np.moveaxis(lw.softmax(x, axis), axis, 1)[1, ::2].any()


@both_axes
def test_out_may_be_the_input(rng, axis):
    x = samples.tensor(rng, (37, 150))
    for name in NAMES:
        promises.check_in_place(getattr(lw, name), "x", bounds(name, x, axis), x=x, axis=axis)


def test_quantized_input(rng):
    x, q = samples.tensor(rng, (19, 37), "quint8"), lw.Quantization(1 / 256, 0)
    check(lw.softmax, x, expected=bounds("softmax", x, -1, "float32"))
    check(lw.softmax, x, quantization=q, expected=bounds("softmax", x, -1, "uint8", q))


@pytest.mark.parametrize(
    ("names", "changes"),
    [
        ("axis", {"axis": 2}),
        ("axis", {"axis": (1, -1)}),
        ("x", {"x": zeros(3, 4, dtype="complex64")}),
        ("out", {"out": zeros(4, 3)}),
    ],
)
def test_refused(names, changes):
    for name in NAMES:
        promises.check_refused(getattr(lw, name), names, **{"x": zeros(3, 4)} | changes)
