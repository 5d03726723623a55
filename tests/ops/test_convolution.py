"""conv1d, conv2d and conv3d: dense, grouped and depthwise, in both layouts."""

import numpy as np
import pytest

import lanewise as lw
from tests.support import layers, products, promises, samples, windows
from tests.support.bounds import exactly, narrow
from tests.support.guarded import LAYOUTS
from tests.support.harness import any_layouts, check
from tests.support.layers import convolution
from tests.support.promises import zeros
from tests.support.samples import FLOATS, pick

pytestmark = pytest.mark.host_only

both_layouts = pytest.mark.parametrize("layout", windows.IMAGE_LAYOUTS)
dense_and_depthwise = pytest.mark.parametrize("groups", [1, 18])


def ordinary(rng, kind="float32", **options):
    return convolution(rng, 18, 18, (7, 19), 3, kind, batch=2, padding=1, **options)


def test_the_window_is_not_flipped_and_the_defaults_hold():
    x, weights = np.float32([[[1, 2, 3, 4]]]), np.float32([[[1, 10]]])
    assert lw.conv1d(x, weights).tolist() == [[[21, 32, 43]]]
    assert lw.conv1d(x, weights, np.float32([100]), padding="same").tolist() == [
        [[121, 132, 143, 104]]
    ]


@dense_and_depthwise
@pytest.mark.parametrize("kind", FLOATS)
def test_each_type(rng, kind, groups):
    for layout in windows.IMAGE_LAYOUTS:
        ordinary(rng, kind, groups=groups, layout=layout).with_extras(rng, kind).check()


def test_mixed_types_promote(rng):
    layer = ordinary(rng, "float16").but(weights=samples.tensor(rng, (5, 18, 3, 3)))
    layer.check(dtype="float32")


@pytest.mark.parametrize("memory", LAYOUTS)
def test_each_memory_layout(rng, memory):
    for groups in (1, 18):
        layout = pick(rng, windows.IMAGE_LAYOUTS)
        ordinary(rng, groups=groups, layout=layout).with_extras(rng).check((memory,))


@both_layouts
@dense_and_depthwise
def test_every_width(rng, groups, layout):
    for width in [*range(1, 19), 31, 33]:
        options = {"padding": 1, "stride": pick(rng, [1, 1, 2]), "groups": groups, "layout": layout}
        convolution(rng, 18, 18, (3, width), 3, method="direct", **options).check()


@both_layouts
@pytest.mark.parametrize("depthwise", [False, True])
def test_every_tail_of_channels(rng, depthwise, layout):
    for channels in (1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 33, 63, 64, 65):
        inputs, groups = (channels, channels) if depthwise else (pick(rng, [1, 3, 9]), 1)
        layer = convolution(rng, inputs, channels, (4, 9), (2, 3), groups=groups, layout=layout)
        layer.with_extras(rng).check()


@both_layouts
@pytest.mark.parametrize(
    ("sizes", "taps", "options"),
    [
        ((9, 11), 1, {}),
        ((9, 11), 1, {"stride": 2}),
        ((9, 11), 1, {"padding": (0, 1, 2, 0)}),
        ((8, 12), 3, {"stride": 2, "padding": "same"}),
        ((9, 11), (2, 4), {"dilation": (3, 1), "padding": "same"}),
        ((13, 23), 2, {"stride": (3, 5)}),
        ((2, 3), 3, {"padding": (5, 4, 0, 7)}),
        ((5, 6), (5, 6), {}),
        ((1, 1), 5, {"padding": 2}),
        ((23, 40), 11, {"stride": 4, "padding": 2}),
        ((12, 20), 11, {"padding": 5}),
        ((9, 35), 31, {"padding": 15}),
        ((90,), 31, {"padding": (30, 0)}),
        ((4, 5, 9), (2, 3, 3), {"padding": (1, 0, 0, 2, 1, 1), "stride": (1, 2, 1)}),
    ],
    ids=str,
)
def test_each_geometry(rng, sizes, taps, options, layout):
    for groups in (1, 5):
        layer = convolution(
            rng, 5, 5, sizes, taps, batch=2, groups=groups, layout=layout, **options
        )
        layer.with_extras(rng).check()


@both_layouts
@pytest.mark.parametrize(
    ("inputs", "outputs", "groups"), [(9, 18, 9), (3, 51, 3), (34, 2, 2), (32, 32, 8)]
)
def test_groups_and_multipliers(rng, inputs, outputs, groups, layout):
    layer = convolution(rng, inputs, outputs, (6, 9), 3, padding=1, groups=groups, layout=layout)
    layer.with_extras(rng).check()


@pytest.mark.parametrize("draw", range(5))
@pytest.mark.parametrize("family", ["dense", "grouped", "depthwise"])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_random_case(rng, rank, family, draw):
    groups, inputs, outputs = {
        "dense": (1, pick(rng, [1, 3, 8, 17]), pick(rng, [1, 5, 16, 35])),
        "grouped": (pick(rng, [2, 3]), pick(rng, [2, 4, 5]), pick(rng, [1, 4, 9])),
        "depthwise": (pick(rng, [2, 8, 19, 33]), 1, pick(rng, [1, 1, 2, 3])),
    }[family]
    while True:
        sizes, taps = windows.any_sizes(rng, rank), windows.integers(rng, 1, 6 - rank, rank)
        options = {name: windows.any_step(rng, rank) for name in ("stride", "dilation")}
        options["padding"] = windows.any_padding(rng, rank)
        if all(axis.windows() > 0 for axis in windows.spatial_axes(sizes, taps, **options)):
            break
    options |= {"groups": groups, "layout": pick(rng, windows.IMAGE_LAYOUTS)}
    kind, batch = layers.any_float(rng), pick(rng, [1, 2])
    layer = convolution(
        rng, groups * inputs, groups * outputs, sizes, taps, kind, batch=batch, **options
    )
    layer.with_any_extras(rng, kind).check(any_layouts(rng))


@both_layouts
@pytest.mark.parametrize(
    ("inputs", "outputs", "sizes", "taps", "kind", "options"),
    [
        (3, 24, (131, 150), 3, "float32", {"stride": 2, "padding": 1}),
        (96, 70, (37, 41), 1, "float32", {}),
        (40, 40, (45, 47), 3, "float32", {"padding": 1, "method": "direct"}),
        (400, 130, (7, 7), 3, "float32", {"padding": 1, "stride": 2}),
        (48, 36, (55, 57), 3, "float16", {"padding": 1, "stride": 2, "groups": 2}),
        (40, 40, (55, 57), 3, "float32", {"padding": 1, "groups": 40}),
        (72, 72, (55, 57), 3, "float16", {"padding": 1, "stride": 2, "groups": 72}),
        (6, 10, (20_001,), 5, "float32", {"dilation": 3}),
        (8, 12, (17, 21, 23), (3, 2, 2), "float32", {"padding": 1}),
    ],
    ids=str,
)
def test_blocks_and_threads(rng, inputs, outputs, sizes, taps, kind, options, layout):
    layer = convolution(rng, inputs, outputs, sizes, taps, kind, batch=2, layout=layout, **options)
    layer = layer.with_extras(rng, kind)
    expected = layer.expected()
    promises.check_threads_agree(layer.operator, expected, **layer.arguments)
    promises.check_constants(layer.operator, ["weights"], expected, **layer.arguments)


@both_layouts
@pytest.mark.parametrize("groups", [1, 2, 18])
def test_constant_weights(rng, groups, layout):
    layer = ordinary(rng, groups=groups, layout=layout).with_extras(rng)
    promises.check_constants(lw.conv2d, ["weights", "bias"], layer.expected(), **layer.arguments)


@both_layouts
@pytest.mark.parametrize(("taps", "groups"), [(1, 1), (3, 1), (3, 70)])
def test_out_may_be_an_operand(rng, taps, groups, layout):
    layer = convolution(rng, 70, 70, (9, 19), taps, padding="same", groups=groups, layout=layout)
    layer = layer.with_extras(rng)
    for name in ("x", "residual"):
        promises.check_in_place(lw.conv2d, name, layer.expected(), **layer.arguments)


@both_layouts
@pytest.mark.parametrize(("batch", "inputs", "outputs"), [(0, 3, 5), (2, 0, 5), (2, 3, 0)])
def test_empty_tensors(rng, batch, inputs, outputs, layout):
    layer = convolution(rng, inputs, outputs, (5, 6), 3, batch=batch, layout=layout)
    layer.with_extras(rng).check()


@both_layouts
@pytest.mark.parametrize("groups", [1, 2, 18])
def test_nan_spoils_only_what_it_reaches(rng, groups, layout):
    layer = ordinary(rng, groups=groups, layout=layout, method="direct")
    pixels = windows.channels_last(layer.tensors["x"], layout)
    pixels[0, 3, 18, 9] = pixels[1, 0, 0, 0] = np.nan
    layer.check()


@both_layouts
@dense_and_depthwise
def test_quantized_operands_are_padded_with_real_zeros(rng, groups, layout):
    layer = ordinary(rng, "quint8", groups=groups, layout=layout).but(
        bias=layers.int32_bias(rng, 18)
    )
    layer.check(dtype="float32")
    weights = layers.per_channel_weights(rng, layer.tensors["weights"].values.shape)
    layer.but(weights=weights, **samples.result_options(rng, "quint8", span=600)).check()


@dense_and_depthwise
@pytest.mark.parametrize(
    ("kind", "dtype"), [("int8", None), ("uint8", "int32"), ("int16", "int64")]
)
def test_integers_are_exact_and_saturate_at_the_store(rng, kind, dtype, groups):
    x, weights = ordinary(rng, kind, groups=groups).tensors.values()
    options = {"padding": 1, "groups": groups}
    sums = products.convolve(x.astype(np.int64), weights.astype(np.int64), **options)
    check(
        lw.conv2d, x, weights, **options, dtype=dtype, expected=exactly(narrow(sums, dtype or kind))
    )


@pytest.mark.parametrize("groups", [1, 32])
def test_denormal_weights_leave_the_floating_point_mode_alone(rng, groups):
    x, weights = samples.tensor(rng, (1, 32, 60, 60)), promises.denormals((32, 32 // groups, 3, 3))
    y = lw.conv2d(x, weights, groups=groups)
    promises.check_denormals_survive()
    assert abs(y).max() < 1e-37


@pytest.mark.parametrize(
    ("names", "changes"),
    [
        ("x", {"x": zeros(4, 7, 8)}),
        ("x", {"x": zeros(1, 4, 7, 8, dtype="complex64")}),
        ("x|weights", {"x": zeros(1, 4, 2, 8)}),
        ("weights", {"weights": zeros(6, 4, 3)}),
        ("weights", {"weights": zeros(6, 3, 3, 3)}),
        ("bias", {"bias": zeros(4)}),
        ("residual", {"residual": zeros(1, 6, 7, 8)}),
        ("stride", {"stride": 0}),
        ("stride", {"stride": (1, 1, 1)}),
        ("stride", {"stride": 1.5}),
        ("dilation", {"dilation": (1, 0)}),
        ("padding", {"padding": -1}),
        ("padding", {"padding": (1, 1, 1)}),
        ("padding", {"padding": "junk"}),
        ("groups", {"groups": 0}),
        ("groups", {"groups": 4, "weights": zeros(6, 1, 3, 3)}),
        ("layout", {"layout": "CHWN"}),
        ("method", {"method": "fft"}),
        ("out", {"out": zeros(1, 6, 7, 8)}),
    ],
)
def test_refused(names, changes):
    arguments = {"x": zeros(1, 4, 7, 8), "weights": zeros(6, 4, 3, 3)} | changes
    promises.check_refused(lw.conv2d, names, **arguments)


def test_wide_padding_is_not_copied_whole_for_each_block(rng):
    layer = layers.convolution(rng, 8, 8, (8,), 3, padding=500_000)
    assert lw.conv1d.configure(**layer.arguments, threads=1).workspace < 2**21
    layer.check()
