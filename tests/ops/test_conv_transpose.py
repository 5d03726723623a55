"""Transposed convolutions of every rank, in both layouts."""

import numpy as np
import pytest

import lanewise as lw
from tests.support import layers, products, promises, samples, windows
from tests.support.bounds import exactly
from tests.support.harness import any_layouts, check
from tests.support.layers import transposed
from tests.support.promises import zeros
from tests.support.samples import FLOATS, pick

pytestmark = pytest.mark.host_only

both_layouts = pytest.mark.parametrize("layout", windows.IMAGE_LAYOUTS)


def ordinary(rng, kind="float32", **options):
    return transposed(rng, 6, 18, (5, 9), 3, kind, batch=2, stride=2, padding=1, **options)


def test_each_input_stamps_the_window():
    x, weights = np.float32([[[1, 2]]]), np.float32([[[1, 10, 100]]])
    assert lw.conv_transpose1d(x, weights).tolist() == [[[1, 12, 120, 200]]]
    assert lw.conv_transpose1d(x, weights, stride=2).tolist() == [[[1, 10, 102, 20, 200]]]


@pytest.mark.parametrize("kind", FLOATS)
def test_each_type(rng, kind):
    ordinary(rng, kind).with_extras(rng, kind).check()


@both_layouts
@pytest.mark.parametrize(
    ("taps", "options"),
    [
        (2, {"stride": 2}),
        (4, {"stride": 2, "padding": 1}),
        (3, {"stride": 2, "padding": 1, "output_padding": 1}),
        (3, {"stride": 2, "padding": "same"}),
        ((1, 2), {"stride": 3, "output_padding": (2, 0)}),
        (3, {"stride": 2, "dilation": 2}),
        (2, {"dilation": 3, "output_padding": 2}),
        (2, {"stride": 2, "padding": (4, 1, 0, 5)}),
        (11, {"stride": 4, "padding": 3}),
    ],
    ids=str,
)
def test_each_geometry(rng, taps, options, layout):
    for groups in (1, 6):
        layer = transposed(rng, 6, 6, (5, 9), taps, groups=groups, layout=layout, **options)
        layer.with_extras(rng).check()


def test_same_padding_multiplies_the_size_even_where_windows_leave_gaps():
    y = lw.conv_transpose2d(zeros(1, 2, 5, 7), zeros(2, 3, 1, 2), stride=3, padding="same")
    assert y.shape == (1, 3, 15, 21)


def any_geometry(rng, rank):
    while True:
        sizes = tuple(size // 2 + 1 for size in windows.any_sizes(rng, rank))
        taps, padding = windows.integers(rng, 1, 6 - rank, rank), windows.any_padding(rng, rank)
        options = {name: windows.any_step(rng, rank) for name in ("stride", "dilation")}
        options["padding"] = padding
        axes = windows.spatial_axes(sizes, taps, **options, transposed=True)
        if padding == "same":
            if all(a.reach >= a.stride for a in axes):
                return sizes, taps, options
        elif all((a.size - 1) * a.stride + a.reach > a.before + a.after for a in axes):
            extra = tuple(int(rng.integers(max(a.stride, a.dilation))) for a in axes)
            return sizes, taps, options | {"output_padding": extra}


@pytest.mark.parametrize("draw", range(7))
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_random_case(rng, rank, draw):
    sizes, taps, options = any_geometry(rng, rank)
    groups, kind = pick(rng, [1, 1, 2, 5]), layers.any_float(rng)
    inputs, outputs = (groups * pick(rng, [1, 2, 3, 17 // groups]) for _ in range(2))
    options |= {"groups": groups, "layout": pick(rng, windows.IMAGE_LAYOUTS)}
    layer = transposed(rng, inputs, outputs, sizes, taps, kind, batch=pick(rng, [1, 2]), **options)
    layer.with_any_extras(rng, kind).check(any_layouts(rng))


@pytest.mark.parametrize(("layout", "kind"), [("NCHW", "float16"), ("NHWC", "float32")])
def test_blocks_and_threads(rng, layout, kind):
    layer = transposed(rng, 48, 35, (29, 33), 4, kind, batch=2, stride=2, padding=1, layout=layout)
    layer = layer.with_extras(rng, kind)
    promises.check_threads_agree(layer.operator, layer.expected(), **layer.arguments)


@both_layouts
@pytest.mark.parametrize("channels", [2, 9])
def test_depthwise_cropped_by_more_than_its_window(rng, channels, layout):
    options = {"stride": (1, 2), "padding": (3, 7), "groups": channels, "layout": layout}
    transposed(rng, channels, channels, (9, 40), (2, 3), **options).with_extras(rng).check()


@both_layouts
@pytest.mark.parametrize("groups", [1, 3])
def test_constant_weights(rng, groups, layout):
    layer = ordinary(rng, groups=groups, layout=layout).with_extras(rng)
    promises.check_constants(
        layer.operator, ["weights", "bias"], layer.expected(), **layer.arguments
    )


@pytest.mark.parametrize(("name", "stride"), [("x", 1), ("residual", 2)])
def test_out_may_be_an_operand(rng, name, stride):
    layer = transposed(rng, 18, 18, (5, 9), 3, stride=stride, padding=1).with_extras(rng)
    promises.check_in_place(layer.operator, name, layer.expected(), **layer.arguments)


@pytest.mark.parametrize(("batch", "inputs", "outputs"), [(0, 3, 5), (2, 0, 5), (2, 3, 0)])
def test_empty_tensors(rng, batch, inputs, outputs):
    transposed(rng, inputs, outputs, (5, 6), 3, batch=batch, stride=2).with_extras(rng).check()


def test_quantized_operands(rng):
    layer = ordinary(rng, "quint8").but(bias=layers.int32_bias(rng, 18))
    layer.but(**samples.result_options(rng, "quint8", span=600)).check()
    layer.but(weights=layers.per_channel_weights(rng, (6, 18, 3, 3), axis=1)).check(dtype="float32")


def test_integers_are_exact(rng):
    x, weights = ordinary(rng, "int16").tensors.values()
    sums = products.convolve_transposed(x.astype(np.int64), weights.astype(np.int64), stride=2)
    check(lw.conv_transpose2d, x, weights, stride=2, dtype="int64", expected=exactly(sums))


@pytest.mark.parametrize(
    ("names", "changes"),
    [
        ("x", {"x": zeros(4, 7, 8)}),
        ("weights", {"weights": zeros(6, 4, 3, 3)}),
        ("bias", {"bias": zeros(4)}),
        ("stride", {"stride": 0}),
        ("output_padding", {"stride": 2, "output_padding": 2}),
        ("output_padding", {"output_padding": -1}),
        ("padding", {"padding": 6}),
        ("groups", {"groups": 3}),
    ],
)
def test_refused(names, changes):
    arguments = {"x": zeros(1, 4, 7, 8), "weights": zeros(4, 6, 3, 3)} | changes
    promises.check_refused(lw.conv_transpose2d, names, **arguments)
