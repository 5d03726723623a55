"""fuse_batch_norm, for every kind of layer."""

import numpy as np
import pytest

import lanewise as lw
from tests.support import reference, samples
from tests.support.guarded import LAYOUTS
from tests.support.harness import any_layouts, check
from tests.support.samples import FLOATS, pick

OPTIONAL = ("bias", "gamma", "beta")


def output_channels(shape, kind, layout, groups):
    """The output channel that each weight feeds."""
    index = np.indices(shape, sparse=True)
    if kind == "conv":
        return index[0]
    if kind == "depthwise":
        return index[0 if layout == "NCHW" else -1]
    axis = 1 if layout == "NCHW" else -1
    return index[0] // (shape[0] // groups) * shape[axis] + index[axis]


def check_fuse(
    rng, weights, kind="conv", layout="NCHW", groups=1, optional=OPTIONAL, layouts=("contiguous",)
):
    channel = output_channels(weights.shape, kind, layout, groups)
    dtype = pick(rng, [weights.dtype.name, "float32"])
    vectors = samples.statistics(rng, channel.max() + 1, dtype, optional)
    estimates = reference.fuse_batch_norm(weights, channel, **vectors, epsilon=1e-3)
    expected = tuple(estimate.stored(weights.dtype) for estimate in estimates)
    options = {"epsilon": 1e-3, "kind": kind, "layout": layout, "groups": groups}
    check(lw.fuse_batch_norm, weights, **vectors, **options, expected=expected, layouts=layouts)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("kind", ["conv", "depthwise", "transposed"])
def test_each_kind_and_type(rng, kind, layout, dtype):
    check_fuse(rng, samples.tensor(rng, (18, 5, 3, 7), dtype), kind, layout)


@pytest.mark.parametrize("rank", [2, 4, 8])
@pytest.mark.parametrize("groups", [2, 3, 6])
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_grouped_transposed_convolution(rng, layout, groups, rank):
    weights = samples.tensor(rng, (6, 4, 3, 5, 2, 2, 2, 3)[:rank])
    check_fuse(rng, weights, "transposed", layout, groups, layouts=any_layouts(rng))


@pytest.mark.parametrize("memory", LAYOUTS)
def test_each_memory_layout(rng, memory):
    check_fuse(rng, samples.tensor(rng, (21, 6, 3, 3)), layouts=(memory,))


@pytest.mark.parametrize("draw", range(3))
@pytest.mark.parametrize("family", [s for s in samples.SHAPES if s not in ("scalar", "empty")])
def test_random_case(rng, family, draw):
    shape = samples.shape(rng, family)
    check_fuse(
        rng,
        samples.tensor(rng, shape, pick(rng, ["float32", pick(rng, FLOATS)])),
        kind=pick(rng, ["conv", "depthwise", "transposed"][: len(shape) + 1]),
        layout=pick(rng, ["NCHW", "NHWC"]),
        optional=[name for name in OPTIONAL if rng.random() < 0.5],
        layouts=any_layouts(rng),
    )


def test_a_layer_with_no_inputs_still_gets_its_bias():
    weights, mean, var = np.empty((2, 0), np.float32), np.float32([2, 4]), np.float32([4, 4])
    folded, bias = lw.fuse_batch_norm(weights, mean, var, epsilon=0)
    assert (folded.shape, bias.tolist()) == ((2, 0), [-1, -2])


def test_the_folded_layer_equals_the_layer_followed_by_batch_norm(rng):
    x, weights, bias = (samples.tensor(rng, s, "float64") for s in [(9, 30), (12, 30), (12,)])
    vectors = samples.statistics(rng, 12, "float64")
    folded, folded_bias = lw.fuse_batch_norm(weights, bias=bias, **vectors, epsilon=1e-5)
    unfolded = lw.batch_norm(x @ weights.T + bias, **vectors, epsilon=1e-5)
    np.testing.assert_allclose(x @ folded.T + folded_bias, unfolded, atol=1e-10)
