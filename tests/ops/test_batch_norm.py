"""batch_norm, in both layouts, with every activation."""

import numpy as np
import pytest

import lanewise as lw
from tests.support import reference, samples
from tests.support.guarded import LAYOUTS
from tests.support.harness import any_layouts, check
from tests.support.samples import FLOATS, QUANTIZED, pick

CHANNEL_AXIS = {"NCHW": 1, "NHWC": -1}
OPTIONAL = [(), ("gamma",), ("beta",), ("gamma", "beta")]


def check_batch_norm(
    x, vectors, layout, activation=None, layouts=("contiguous",), epsilon=1e-5, **result
):
    dtype = result.get("dtype") or x.dtype.name
    precision = reference.precision_of(x, dtype)
    estimate = reference.batch_norm(
        x, **vectors, precision=precision, epsilon=epsilon, axis=CHANNEL_AXIS[layout]
    )
    if activation is not None:
        estimate = reference.activate(estimate, activation[0], activation[1:], precision)
        activation = lw.Activation(*activation)
    options = {"epsilon": epsilon, "layout": layout, "activation": activation, **result}
    expected = estimate.stored(dtype, result.get("quantization"))
    check(lw.batch_norm, x, **vectors, **options, expected=expected, layouts=layouts)


@pytest.mark.parametrize("optional", OPTIONAL, ids=str)
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("layout", CHANNEL_AXIS)
def test_each_type_with_and_without_gamma_and_beta(rng, layout, dtype, optional):
    x = samples.tensor(rng, (2, 19, 5, 19), dtype)
    check_batch_norm(x, samples.statistics(rng, 19, dtype, optional), layout)


@pytest.mark.parametrize("activation", samples.FUSED_ACTIVATIONS, ids=str)
def test_each_activation(rng, activation):
    x = samples.tensor(rng, (2, 6, 9, 9))
    check_batch_norm(x, samples.statistics(rng, 6), "NCHW", activation)


@pytest.mark.parametrize("memory", LAYOUTS)
@pytest.mark.parametrize("layout", CHANNEL_AXIS)
def test_each_memory_layout(rng, layout, memory):
    x = samples.tensor(rng, (2, 21, 4, 21))
    check_batch_norm(x, samples.statistics(rng, 21), layout, layouts=(memory,))


@pytest.mark.parametrize("layout", CHANNEL_AXIS)
def test_every_inner_extent(rng, layout):
    for extent in [*range(1, 36), 49, 63, 64, 65]:
        x = samples.tensor(rng, (3, 37, extent))
        check_batch_norm(x, samples.statistics(rng, x.shape[CHANNEL_AXIS[layout]]), layout)


@pytest.mark.parametrize("draw", range(6))
@pytest.mark.parametrize("family", [name for name, each in samples.SHAPES.items() if len(each) > 1])
def test_random_case(rng, family, draw):
    shape, layout = samples.shape(rng, family), pick(rng, ["NCHW", "NHWC"])
    kind = pick(rng, ["float32", pick(rng, (*FLOATS, "uint8", "int16", *QUANTIZED))])
    result = pick(rng, [kind if kind in FLOATS else "float32", pick(rng, FLOATS + QUANTIZED)])
    channels = shape[CHANNEL_AXIS[layout]]
    check_batch_norm(
        samples.tensor(rng, shape, kind),
        samples.statistics(rng, channels, pick(rng, ["float32", "float16"]), pick(rng, OPTIONAL)),
        layout,
        activation=pick(rng, [None, ("relu",), pick(rng, samples.FUSED_ACTIVATIONS)]),
        layouts=any_layouts(rng),
        epsilon=pick(rng, [0.0, 1e-5, 1e-3]),
        **samples.result_options(rng, result),
    )


@pytest.mark.parametrize(("dtype", "wider"), [("float16", "float32"), ("float32", "float64")])
@pytest.mark.parametrize("layout", CHANNEL_AXIS)
def test_wider_statistics_keep_their_precision(rng, layout, dtype, wider):
    x = (1000 + samples.tensor(rng, (4, 20, 20))).astype(dtype)
    vectors = samples.statistics(rng, 20, wider)
    vectors["mean"] += 1000
    check_batch_norm(x, vectors, layout)


def test_statistics_are_read_afresh_on_every_call(rng):
    x, vectors = samples.tensor(rng, (2, 5, 30)), samples.statistics(rng, 5)
    for _ in range(3):
        expected = reference.batch_norm(x, **vectors, precision=reference.SINGLE, epsilon=0.1)
        expected.stored("float32").verify(lw.batch_norm(x, **vectors, epsilon=0.1))
        vectors["var"] += 1


def test_a_channel_with_no_variance_and_no_epsilon_divides_by_zero():
    x, zero = np.float32([[-1], [0], [1]]), np.zeros(1, np.float32)
    y = lw.batch_norm(x, zero, zero, epsilon=0)
    np.testing.assert_array_equal(y, [[-np.inf], [np.nan], [np.inf]])
