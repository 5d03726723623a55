"""layer_norm, rms_norm, instance_norm and group_norm."""

import numpy as np
import pytest

import lanewise as lw
from tests.support import layers, normalization, products, promises, samples, windows
from tests.support.bounds import exactly
from tests.support.guarded import LAYOUTS
from tests.support.harness import any_layouts, check
from tests.support.promises import zeros
from tests.support.reference import SINGLE, precision_of
from tests.support.samples import FLOATS, pick
from tests.support.windows import image_shape

along_axes = pytest.mark.parametrize("name", ["layer_norm", "rms_norm"])
both_axes = pytest.mark.parametrize("axis", [0, 1])
both_layouts = pytest.mark.parametrize("layout", windows.IMAGE_LAYOUTS)


def affine(rng, shape, kind="float32", names=("gamma", "beta")):
    return {name: samples.tensor(rng, shape, kind) for name in names}


def check_along(rng, name, x, axis, layouts=("contiguous",), names=("gamma", "beta"), **options):
    centred = name == "layer_norm"
    shape = tuple(x.shape[a] for a in np.ravel(axis))
    options |= affine(rng, shape, x.dtype.name, [n for n in names if centred or n == "gamma"])
    estimate = normalization.layer_norm(x, axis, precision_of(x), centred=centred, **options)
    expected = estimate.stored(x.dtype)
    check(getattr(lw, name), x, axis=axis, **options, expected=expected, layouts=layouts)


def check_groups(
    rng,
    x,
    groups,
    layout,
    layouts=("contiguous",),
    names=("gamma", "beta"),
    activation=None,
    **options,
):
    """With no `groups`, checks instance_norm."""
    channels, precision = windows.channels_last(x, layout).shape[-1], precision_of(x)
    options |= affine(rng, (channels,), x.dtype.name, names) | {"layout": layout}
    estimate = normalization.group_norm(x, groups or channels, precision, **options)
    expected = products.finish(estimate, precision, activation=activation).stored(x.dtype)
    options |= {"activation": activation and lw.Activation(*activation), "layouts": layouts}
    if groups:
        check(lw.group_norm, x, groups=groups, **options, expected=expected)
    else:
        check(lw.instance_norm, x, **options, expected=expected)


def test_the_defaults():
    x, unit = np.float32([[[0.003, -0.003]] * 2]), 0.003 / (0.003**2 + 1e-5) ** 0.5
    for y in (lw.layer_norm(x), lw.rms_norm(x), lw.instance_norm(x), lw.group_norm(x, 1)):
        np.testing.assert_allclose(y, [[[unit, -unit]] * 2], rtol=1e-6)


@along_axes
@pytest.mark.parametrize("kind", FLOATS)
def test_each_type(rng, kind, name):
    check_along(rng, name, samples.tensor(rng, (37, 150), kind), -1)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout(rng, layout):
    check_along(rng, "layer_norm", samples.tensor(rng, (5, 21, 37)), pick(rng, [1, 2]), (layout,))


@both_axes
def test_every_length_of_tail(rng, axis):
    for length in [*range(20), 31, 32, 33, 63, 64, 65, 127, 129, 257]:
        # Far from zero, lanes beyond the tail would add to the variance.
        check_along(rng, "layer_norm", samples.tensor(rng, (19, length)) + 50, axis)


@along_axes
@pytest.mark.parametrize("axis", [(-2, -1), (0, 2)], ids=str)
def test_several_axes(rng, axis, name):
    check_along(rng, name, samples.tensor(rng, (5, 7, 19)), axis)


@pytest.mark.parametrize("draw", range(7))
@pytest.mark.parametrize("name", ["layer_norm", "rms_norm", "instance_norm", "group_norm"])
def test_random_case(rng, name, draw):
    kind = layers.any_float(rng)
    options = {
        "names": pick(rng, [(), ("gamma",), ("beta",), ("gamma", "beta")]),
        "epsilon": pick(rng, [1e-5, 1e-2, 4.0]),
        "layouts": any_layouts(rng),
    }
    if name in ("layer_norm", "rms_norm"):
        family = pick(rng, ["tail", "matrix", "rank_3", "rank_5", "narrow_rows", "planes"])
        x = samples.tensor(rng, samples.shape(rng, family), kind)
        several = tuple(sorted(rng.permutation(x.ndim)[:2].tolist()))
        check_along(rng, name, x, pick(rng, [-1, int(rng.integers(x.ndim)), several]), **options)
    else:
        groups, layout = pick(rng, [1, 2, 3, 8]), pick(rng, windows.IMAGE_LAYOUTS)
        channels, sizes = (
            groups * pick(rng, [1, 2, 5]),
            windows.any_sizes(rng, pick(rng, [1, 2, 3])),
        )
        x = samples.tensor(rng, image_shape(layout, pick(rng, [1, 3]), channels, sizes), kind)
        options["activation"] = pick(rng, [None, pick(rng, samples.FUSED_ACTIVATIONS)])
        check_groups(rng, x, groups if name == "group_norm" else None, layout, **options)


@pytest.mark.parametrize(("family", "axis"), [("threaded", 2), ("long_rows", 1), ("tall", 0)])
def test_large_tensors(rng, family, axis):
    check_along(rng, "layer_norm", samples.tensor(rng, samples.shape(rng, family)) + 10, axis)


@both_layouts
@pytest.mark.parametrize(("groups", "kind"), [(None, "float32"), (4, "float16")])
def test_large_images(rng, groups, kind, layout):
    x = samples.tensor(rng, image_shape(layout, 2, 40, (55, 61)), kind)
    check_groups(rng, x, groups, layout, activation=("silu",))


@pytest.mark.host_only
@both_axes
def test_threads_agree(rng, axis):
    x = samples.tensor(rng, (500, 701))
    expected = normalization.layer_norm(x, axis, SINGLE).stored("float32")
    promises.check_threads_agree(lw.layer_norm, expected, x=x, axis=axis)


@along_axes
def test_squares_do_not_overflow_float16(rng, name):
    check_along(rng, name, samples.tensor(rng, (19, 37), "float16") * np.float16(2000), -1)


@both_axes
def test_a_constant_row_gives_beta(rng, axis):
    x, beta = np.full((32, 32), 1234.5, np.float32), samples.tensor(rng, (32,))
    expected = exactly(np.broadcast_to(np.expand_dims(beta, 1 - axis), x.shape))
    check(lw.layer_norm, x, axis=axis, beta=beta, expected=expected)


@along_axes
@both_axes
def test_nan_spoils_only_its_row(rng, axis, name):
    x = samples.tensor(rng, (40, 40))
    x[3, 17] = np.nan
    check_along(rng, name, x, axis)


@both_layouts
def test_out_may_be_the_input(rng, layout):
    x = samples.tensor(rng, (2, 12, 9, 12))
    options = affine(rng, (12,)) | {"layout": layout}
    expected = normalization.group_norm(x, 3, SINGLE, **options).stored("float32")
    promises.check_in_place(lw.group_norm, "x", expected, x=x, groups=3, **options)
    axis = layout.index("C")
    expected = normalization.layer_norm(x, axis, SINGLE).stored("float32")
    promises.check_in_place(lw.layer_norm, "x", expected, x=x, axis=axis)


@pytest.mark.host_only
def test_constant_gamma_and_beta(rng):
    x, vectors = samples.tensor(rng, (19, 37)), affine(rng, (37,))
    expected = normalization.layer_norm(x, -1, SINGLE, **vectors).stored("float32")
    promises.check_constants(lw.layer_norm, ["gamma", "beta"], expected, x=x, **vectors)


def test_quantized_input(rng):
    x = samples.tensor(rng, (19, 37), "qint8")
    check(lw.layer_norm, x, expected=normalization.layer_norm(x, -1, SINGLE).stored("float32"))


@pytest.mark.parametrize("shape", [(0, 6, 5), (2, 6, 0)], ids=str)
def test_empty_images(rng, shape):
    for groups in (None, 2):
        check_groups(rng, zeros(*shape), groups, "NCHW")


@pytest.mark.parametrize(
    ("name", "names", "changes"),
    [
        ("layer_norm", "axis", {"axis": 3}),
        ("layer_norm", "gamma", {"gamma": zeros(6)}),
        ("layer_norm", "beta", {"axis": (1, 2), "beta": zeros(5, 6)}),
        ("layer_norm", "epsilon", {"epsilon": -1.0}),
        ("layer_norm", "x", {"x": zeros(2, 5, dtype="complex64")}),
        ("rms_norm", "gamma", {"gamma": zeros(6)}),
        ("instance_norm", "x", {"x": zeros(6)}),
        ("instance_norm", "gamma", {"gamma": zeros(5)}),
        ("instance_norm", "layout", {"layout": "CHWN"}),
        ("group_norm", "groups", {"groups": 4}),
        ("group_norm", "groups", {"groups": 0}),
        ("group_norm", "beta", {"groups": 2, "beta": zeros(2)}),
    ],
)
def test_refused(name, names, changes):
    promises.check_refused(getattr(lw, name), names, **{"x": zeros(2, 6, 5)} | changes)


@pytest.mark.parametrize("repeats", [1, 50, 40_000])
@pytest.mark.parametrize(("dtype", "power"), [("float32", 70), ("float32", 122), ("float64", 600)])
def test_squares_that_overflow(dtype, power, repeats):
    rows = np.tile(np.array([[3, 4], [3, 4], [5, 5]], dtype), repeats)
    x = rows * np.array([[2.0**power], [1], [2.0**power]], dtype)
    rms, standard = (
        rows / np.sqrt([[12.5], [12.5], [25]]),
        np.tile([[-1, 1]] * 2 + [[0, 0]], repeats),
    )
    for given, axis in (x, -1), (x.T.copy(), 0):
        for norm, expected in (lw.rms_norm, rms), (lw.layer_norm, standard):
            y = np.moveaxis(norm(given, axis), axis, -1)
            np.testing.assert_allclose(y, expected, atol=1e-4)
