"""Convolution by Winograd's method. Its hard cases are in `test_hard_cases.py`."""

import numpy as np
import pytest

import lanewise as lw
from tests.support import layers, products, promises, samples, windows
from tests.support.harness import any_layouts
from tests.support.promises import zeros
from tests.support.reference import real
from tests.support.samples import FLOATS, pick

pytestmark = pytest.mark.host_only

both_layouts = pytest.mark.parametrize("layout", windows.IMAGE_LAYOUTS)


def winograd(rng, inputs, outputs, sizes, kind="float32", **options):
    options = {"method": "winograd", "padding": 1} | options
    return layers.convolution(rng, inputs, outputs, sizes, 3, kind, **options)


@pytest.mark.parametrize("kind", FLOATS)
def test_each_type(rng, kind):
    winograd(rng, 19, 21, (9, 14), kind).with_extras(rng, kind).check()


@both_layouts
def test_every_part_of_a_tile(rng, layout):
    for height in range(1, 14):
        winograd(rng, 9, 17, (height, 14 - height), layout=layout).with_extras(rng).check()


@pytest.mark.parametrize("draw", range(16))
def test_random_case(rng, draw):
    inputs, outputs = pick(rng, [1, 3, 8, 17, 32]), pick(rng, [4, 7, 16, 33])
    options = {
        "padding": windows.any_padding(rng, 2, 4),
        "layout": pick(rng, windows.IMAGE_LAYOUTS),
    }
    sizes, kind = windows.integers(rng, 4, 15, 2), layers.any_float(rng)
    layer = winograd(rng, inputs, outputs, sizes, kind, batch=pick(rng, [1, 2]), **options)
    layer.with_any_extras(rng, kind).check(any_layouts(rng))


@pytest.mark.parametrize("spoilt", [False, True])
@pytest.mark.parametrize(
    ("sizes", "options"),
    [
        ((19, 23), {"dilation": 2, "padding": 2}),
        ((11, 30), {"dilation": (5, 3), "padding": (5, 0)}),
        ((2, 3), {"dilation": 7, "padding": 7}),
        ((61, 50), {"dilation": (2, 3), "layout": "NHWC"}),
        ((5, 9, 10), {"layout": "NHWC"}),
        ((9, 13, 11), {"stride": (2, 1, 1), "dilation": (3, 2, 1), "padding": (4, 1, 2)}),
    ],
    ids=str,
)
def test_dilations_and_volumes(rng, sizes, options, spoilt):
    layer = winograd(rng, 19, 37, sizes, batch=2, **options).with_extras(rng, activation=None)
    if spoilt:  # The tiles that hold it are summed directly.
        layer.tensors["x"][(1,) * (len(sizes) + 2)] = np.nan
    layer.check()


@pytest.mark.parametrize("constant", [False, True])
def test_a_large_channel_with_small_weights_hides_no_outlier(rng, constant):
    x, weights = winograd(rng, 32, 40, (16, 16)).tensors.values()
    x[:, 0] *= 1e5
    weights[:, 0] *= 1e-5
    clean = products.convolve(real(x), real(weights), padding=1)
    x[0, 5, 0, 0] = 1e6
    given = {"weights": lw.Constant(weights) if constant else weights}
    op = lw.conv2d.configure(x, **given, padding=1, method="winograd")
    y = op.run(x) if constant else op.run(x, weights)
    assert abs(y - clean)[:, :, 2:].max() < 1e-4 * abs(clean).mean()


@pytest.mark.parametrize("channels", [16, 64, 512])
@pytest.mark.parametrize("rectified", [False, True])
def test_the_error_is_under_1e_5_of_the_largest_output(rng, rectified, channels):
    x, weights = winograd(rng, channels, 32, (14, 14)).tensors.values()
    x = np.maximum(x, 0) if rectified else x
    exact = products.convolve(real(x), real(weights), padding=1)
    y = lw.conv2d(x, weights, padding=1, method="winograd")
    assert abs(y - exact).max() < products.WINOGRAD_ERROR * abs(exact).max()


@pytest.mark.parametrize(
    ("inputs", "outputs", "sizes", "kind", "options"),
    [
        (64, 64, (37, 41), "float32", {"layout": "NHWC", "method": "auto"}),
        (40, 35, (55, 57), "float32", {"layout": "NCHW"}),
        (48, 24, (55, 57), "float16", {"layout": "NCHW"}),
        (520, 100, (7, 7), "float32", {"layout": "NHWC"}),
    ],
    ids=str,
)
def test_blocks_and_threads(rng, inputs, outputs, sizes, kind, options):
    layer = winograd(rng, inputs, outputs, sizes, kind, batch=2, **options).with_extras(rng, kind)
    expected = layer.expected()
    promises.check_threads_agree(lw.conv2d, expected, **layer.arguments)
    promises.check_constants(lw.conv2d, ["weights", "bias"], expected, **layer.arguments)


@both_layouts
@pytest.mark.parametrize("name", ["x", "residual"])
def test_out_may_be_an_operand(rng, name, layout):
    layer = winograd(rng, 19, 19, (13, 14), layout=layout).with_extras(rng)
    promises.check_in_place(lw.conv2d, name, layer.expected(), **layer.arguments)


@both_layouts
@pytest.mark.parametrize("method", ["winograd", "auto"])
def test_nan_keeps_the_bias_and_the_residual_of_its_neighbours(rng, method, layout):
    layer = winograd(rng, 64, 64, (28, 30), batch=2, method=method, layout=layout)
    layer = layer.with_extras(rng, activation=None)
    pixels = windows.channels_last(layer.tensors["x"], layout)
    pixels[0, 11, 12, 5] = pixels[1, 27, 29, 63] = np.nan
    expected = layer.expected()
    promises.check_constants(lw.conv2d, ["weights"], expected, **layer.arguments)
    promises.check_in_place(lw.conv2d, "residual", expected, **layer.arguments)


@pytest.mark.parametrize(("batch", "inputs", "outputs"), [(0, 3, 5), (2, 0, 5), (2, 3, 0)])
def test_empty_tensors(rng, batch, inputs, outputs):
    winograd(rng, inputs, outputs, (5, 6), batch=batch).with_extras(rng).check()


def test_denormal_weights_leave_the_floating_point_mode_alone(rng):
    x, weights = samples.tensor(rng, (1, 32, 60, 60)), promises.denormals((32, 32, 3, 3))
    y = lw.conv2d(x, weights, method="winograd")
    promises.check_denormals_survive()
    assert abs(y).max() < 1e-37


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("conv2d", {"weights": zeros(6, 4, 3, 5)}),
        ("conv2d", {"stride": (1, 2)}),
        ("conv2d", {"groups": 2, "weights": zeros(6, 2, 3, 3)}),
        (
            "conv2d",
            {"x": zeros(1, 4, 7, 8, dtype="int8"), "weights": zeros(6, 4, 3, 3, dtype="int8")},
        ),
        ("conv1d", {"x": zeros(1, 4, 7), "weights": zeros(6, 4, 3)}),
        ("conv3d", {"x": zeros(1, 4, 5, 5, 5), "weights": zeros(6, 4, 3, 3, 1)}),
    ],
)
def test_refused_where_it_does_not_apply(name, changes):
    arguments = {"x": zeros(1, 4, 7, 8), "weights": zeros(6, 4, 3, 3)} | changes
    assert getattr(lw, name).validate(**arguments)
    promises.check_refused(getattr(lw, name), "method", **arguments, method="winograd")


@pytest.mark.parametrize(("size", "padding", "at"), [(23, 3, 22), (20, 4, 0), (21, 5, 20)])
def test_an_outlier_in_a_corner_does_not_reach_into_wide_padding(rng, size, padding, at):
    x, weights = winograd(rng, 64, 64, (size, size)).tensors.values()
    x[:, :, at, at] = 1e6
    exact = products.convolve(real(x), real(weights), padding=padding)
    error = abs(lw.conv2d(x, weights, padding=padding, method="winograd") - exact)
    reach = slice(at + padding - 2, at + padding + 1)
    error[:, :, reach, reach] = 0
    assert error.max() < 1e-3 * np.median(abs(exact[exact != 0]))
