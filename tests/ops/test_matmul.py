"""matmul and fully_connected, over NumPy's shapes and every edge of a tile."""

import numpy as np
import pytest

import lanewise as lw
from tests.support import layers, promises, samples
from tests.support.bounds import exactly, narrow
from tests.support.guarded import LAYOUTS
from tests.support.harness import any_layouts, check
from tests.support.promises import zeros
from tests.support.samples import FLOATS, pick

pytestmark = pytest.mark.host_only

COLUMNS = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 23, 24, 25, 31, 32, 33, 47, 48, 49, 63, 64, 65, 129)
DEPTHS = (0, 1, 2, 3, 4, 5, 7, 8, 15, 16, 17, 33, 64, 129)

both_operators = pytest.mark.parametrize("name", ["matmul", "fully_connected"])


def product(rng, name, rows, depth, columns, kind="float32", **options):
    if name == "matmul":
        return layers.matmul(rng, (rows, depth), (depth, columns), kind, **options)
    return layers.fully_connected(rng, (rows, depth), columns, kind, **options)


@both_operators
@pytest.mark.parametrize("kind", FLOATS)
def test_each_type(rng, name, kind):
    product(rng, name, 19, 45, 37, kind).with_extras(rng, kind).check()


@pytest.mark.parametrize(
    ("a", "b", "result"),
    [
        ("float32", "float16", "float32"),
        ("bfloat16", "float32", "float32"),
        ("float32", "float64", "float64"),
        ("int8", "float32", "float32"),
    ],
)
def test_mixed_types_promote(rng, a, b, result):
    layer = product(rng, "matmul", 9, 21, 37, a).but(b=samples.tensor(rng, (21, 37), b))
    layer.check(dtype=result)


@pytest.mark.parametrize("kind", ["float16", "bfloat16"])
def test_16_bit_floats_are_summed_in_float32(kind):
    a, b = np.ones((9, 4096), kind), np.ones((4096, 19), kind)
    check(lw.matmul, a, b, expected=exactly(np.full((9, 19), 4096), kind))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout(rng, layout):
    layers.matmul(rng, (2, 13, 21), (21, 37)).with_extras(rng).check((layout,))


@both_operators
def test_every_count_of_rows(rng, name):
    for rows in range(1, 21):
        product(rng, name, rows, 11, 35).with_extras(rng).check()


@both_operators
@pytest.mark.parametrize("rows", [1, 13])
def test_every_tail_of_columns(rng, name, rows):
    for columns in COLUMNS:
        product(rng, name, rows, 11, columns).with_extras(rng).check()


@both_operators
@pytest.mark.parametrize("rows", [1, 13])
def test_every_depth(rng, name, rows):
    for depth in (*DEPTHS, 513, 1025, 4099):
        product(rng, name, rows, depth, 19).with_extras(rng).check()


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((37,), (37,)),
        ((37,), (37, 19)),
        ((19, 37), (37,)),
        ((37,), (2, 3, 37, 19)),
        ((2, 3, 19, 37), (37,)),
        ((5, 9), (4, 9, 19)),
        ((3, 1, 5, 9), (4, 9, 19)),
        ((2, 1, 2, 1, 2, 1, 3, 4), (2, 1, 2, 1, 2, 4, 5)),
        ((0, 9), (9, 19)),
        ((5, 9), (9, 0)),
        ((0, 5, 9), (9, 19)),
        ((0,), (0,)),
    ],
    ids=str,
)
def test_numpys_shapes(rng, a, b):
    layer = layers.matmul(rng, a, b)
    layer.check()
    layer.with_extras(rng).check()


@pytest.mark.parametrize("shape", [(21,), (2, 3, 5, 21), (0, 21)], ids=str)
def test_fully_connected_takes_any_leading_axes(rng, shape):
    layers.fully_connected(rng, shape, 19).with_extras(rng).check()


@pytest.mark.parametrize("shape", [(), (9, 1), (3, 1, 19), (3, 9, 19)], ids=str)
def test_bias_and_residual_broadcast(rng, shape):
    addends = {name: samples.tensor(rng, shape) for name in ("bias", "residual")}
    layers.matmul(rng, (3, 9, 11), (11, 19)).but(**addends).check()


def test_operands_may_be_broadcast_views(rng):
    a, b = (samples.tensor(rng, shape) for shape in [(9, 1), (1, 19)])
    views = {"a": np.broadcast_to(a, (9, 11)), "b": np.broadcast_to(b, (11, 19))}
    product(rng, "matmul", 9, 11, 19).but(**views).check()


@pytest.mark.parametrize("activation", samples.FUSED_ACTIVATIONS[1::3], ids=str)
def test_the_activation_follows_the_whole_sum(rng, activation):
    product(rng, "fully_connected", 9, 1500, 19).with_extras(rng, activation=activation).check()


@pytest.mark.parametrize("draw", range(16))
@both_operators
def test_random_case(rng, name, draw):
    rows, depth, columns = int(rng.integers(1, 21)), pick(rng, DEPTHS), pick(rng, COLUMNS)
    batch, kind = pick(rng, [(), (), (3,), (2, 3)]), layers.any_float(rng)
    if name == "matmul":
        a, b = (samples.broadcastable(rng, batch) for _ in range(2))
        layer = layers.matmul(rng, (*a, rows, depth), (*b, depth, columns), kind)
    else:
        layer = layers.fully_connected(rng, (*batch, rows, depth), columns, kind)
    layer.with_any_extras(rng, kind).check(any_layouts(rng))


@pytest.mark.parametrize(
    ("name", "rows", "depth", "columns", "kind"),
    [
        ("matmul", 301, 1100, 531, "float32"),
        ("matmul", 5003, 40, 70, "float32"),
        ("matmul", 30, 70, 9001, "float32"),
        ("matmul", 1, 1100, 1001, "float32"),
        ("matmul", 1001, 1100, 1, "float32"),
        ("matmul", 3, 60_001, 5, "float32"),
        ("matmul", 131, 700, 150, "float64"),
        ("fully_connected", 1, 1100, 1001, "float32"),
        ("fully_connected", 131, 2100, 270, "float16"),
    ],
)
def test_blocks_and_threads(rng, name, rows, depth, columns, kind):
    layer = product(rng, name, rows, depth, columns, kind).with_extras(rng, kind)
    expected, weights = layer.expected(), list(layer.tensors)[1]
    promises.check_threads_agree(layer.operator, expected, **layer.arguments)
    promises.check_constants(layer.operator, [weights], expected, **layer.arguments)


def test_a_threaded_batch(rng):
    layers.matmul(rng, (2, 7, 97, 64), (2, 7, 64, 101)).check()


@both_operators
@pytest.mark.parametrize("rows", [1, 13])
@pytest.mark.parametrize("kind", ["float32", "float16"])
def test_constant_weights(rng, name, rows, kind):
    layer = product(rng, name, rows, 45, 67, kind).with_extras(rng, kind)
    names = [list(layer.tensors)[1], "bias"]
    promises.check_constants(layer.operator, names, layer.expected(), **layer.arguments)


@pytest.mark.parametrize("name", ["a", "b"])
def test_a_constant_batch_on_either_side(rng, name):
    layer = layers.matmul(rng, (2, 1, 9, 21), (3, 21, 19))
    promises.check_constants(lw.matmul, [name], layer.expected(), **layer.arguments)


@pytest.mark.parametrize("name", ["a", "b", "residual"])
@pytest.mark.parametrize("size", [19, 270])
def test_out_may_be_an_operand(rng, size, name):
    layer = product(rng, "matmul", size, size, size).with_extras(rng)
    promises.check_in_place(lw.matmul, name, layer.expected(), **layer.arguments)


def test_a_residual_in_place_outlasts_a_deep_sum(rng):
    layer = product(rng, "fully_connected", 19, 5000, 37).with_extras(rng)
    promises.check_in_place(layer.operator, "residual", layer.expected(), **layer.arguments)


@both_operators
def test_nan_and_infinity_spoil_only_their_rows(rng, name):
    layer = product(rng, name, 15, 21, 19)
    x = next(iter(layer.tensors.values()))
    x[3, 0], x[14, 20] = np.nan, np.inf
    layer.check()


@both_operators
@pytest.mark.parametrize(("kind", "result"), [("quint8", "quint8"), ("qint8", None)])
def test_quantized_operands(rng, name, kind, result):
    options = samples.result_options(rng, result, span=2000) if result else {}
    layer = product(rng, name, 9, 45, 19, kind, **options)
    layer.but(bias=layers.int32_bias(rng, 19)).check(dtype=result[1:] if result else "float32")


@pytest.mark.parametrize("kind", ["quint8", "float32"])
def test_weights_quantized_per_channel(rng, kind):
    bias = layers.int32_bias(rng, 19) if kind == "quint8" else samples.tensor(rng, (19,))
    layer = product(rng, "fully_connected", 9, 45, 19, kind)
    layer = layer.but(weights=layers.per_channel_weights(rng, (19, 45)), bias=bias)
    layer.check(dtype="float32")
    expected = layer.expected("float32")
    promises.check_constants(layer.operator, ["weights", "bias"], expected, **layer.arguments)


@pytest.mark.parametrize(
    ("a", "b", "dtype"),
    [
        ("int8", "int8", None),
        ("uint8", "int8", None),
        ("uint8", "uint8", "int32"),
        ("int16", "int16", "int32"),
        ("int16", "uint16", "int64"),
    ],
)
def test_integers_are_exact_and_saturate_at_the_store(rng, a, b, dtype):
    a, b = samples.tensor(rng, (9, 301), a), samples.tensor(rng, (301, 19), b)
    expected = narrow(a.astype(np.int64) @ b, dtype or np.result_type(a, b))
    check(lw.matmul, a, b, dtype=dtype, expected=exactly(expected))


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_wide_integers_do_not_pass_through_floats(rng, dtype):
    a, b = (rng.integers(-(2**29), 2**29, shape, dtype) for shape in [(9, 15), (15, 19)])
    check(lw.matmul, a, b, dtype="int64", expected=exactly(a.astype(np.int64) @ b))


@pytest.mark.parametrize("rows", [1, 200])
def test_denormal_weights_leave_the_floating_point_mode_alone(rng, rows):
    y = lw.matmul(samples.tensor(rng, (rows, 300)), promises.denormals((300, 200)))
    promises.check_denormals_survive()
    assert abs(y).max() < 1e-37


@pytest.mark.parametrize(
    ("names", "changes"),
    [
        ("b", {"b": zeros(5, 6)}),
        ("a", {"a": zeros()}),
        ("b", {"a": zeros(2, 3, 4), "b": zeros(5, 4, 6)}),
        ("b", {"b": zeros(4, 6, dtype="complex64")}),
        ("bias", {"bias": zeros(5)}),
        ("residual", {"residual": zeros(2, 3, 6)}),
        ("activation", {"activation": "junk"}),
        ("out", {"out": zeros(6, 3)}),
    ],
)
def test_matmul_refuses(names, changes):
    promises.check_refused(lw.matmul, names, **{"a": zeros(3, 4), "b": zeros(4, 6)} | changes)


@pytest.mark.parametrize(
    ("names", "changes"),
    [
        ("weights", {"weights": zeros(4, 6)}),
        ("weights", {"weights": zeros(2, 6, 4)}),
        ("x", {"x": zeros()}),
        ("bias", {"bias": zeros(4)}),
    ],
)
def test_fully_connected_refuses(names, changes):
    arguments = {"x": zeros(3, 4), "weights": zeros(6, 4)} | changes
    promises.check_refused(lw.fully_connected, names, **arguments)


@pytest.mark.parametrize(("dtype", "value"), [("int32", 2**31 - 1), ("int64", 2**40)])
def test_a_float_result_of_integers_does_not_wrap(dtype, value):
    a = np.full((4, 4), value, dtype)
    assert (lw.matmul(a, a, dtype="float64") == float(4 * value**2)).all()


@pytest.mark.parametrize("name", ["bias", "residual"])
def test_a_64_bit_addend_of_narrow_integers_is_exact(name):
    a, addend = np.ones((4, 4), np.int8), np.full(4, 2**60 + 1)
    assert (lw.matmul(a, a, **{name: addend}) == 2**60 + 5).all()
