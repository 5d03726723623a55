"""Scaled dot-product attention, with masks, shared heads and long sequences."""

import numpy as np
import pytest

import lanewise as lw
from tests.support import layers, promises, samples
from tests.support.attention import attention
from tests.support.guarded import LAYOUTS
from tests.support.harness import any_layouts, check
from tests.support.promises import zeros
from tests.support.reference import precision_of
from tests.support.samples import FLOATS, pick

pytestmark = pytest.mark.host_only

causal_or_not = pytest.mark.parametrize("causal", [False, True])


def operands(rng, queries=13, keys=37, depth=16, width=19, kind="float32", leading=((2,),) * 3):
    shapes = {"query": (queries, depth), "key": (keys, depth), "value": (keys, width)}
    # Scores of about one, so that every key has a weight that shows.
    return {
        name: rng.standard_normal((*batch, *shape)).astype(kind)
        for (name, shape), batch in zip(shapes.items(), leading, strict=True)
    }


def bounds(tensors, dtype=None, **options):
    estimate = attention(**tensors, precision=precision_of(*tensors.values()), **options)
    return estimate.stored(dtype or tensors["query"].dtype)


def check_attention(tensors, layouts=("contiguous",), **options):
    check(lw.attention, **tensors, **options, expected=bounds(tensors, **options), layouts=layouts)


def as_added(mask, kind="float32"):
    return np.where(mask, 0, -np.inf).astype(kind)


@pytest.mark.parametrize("kind", FLOATS)
def test_each_type(rng, kind):
    check_attention(operands(rng, kind=kind))


@pytest.mark.parametrize("kind", ["float16", "qint8"])
def test_keys_and_values_of_a_narrower_type(rng, kind):
    tensors = operands(rng)
    check_attention(
        tensors | {n: samples.tensor(rng, tensors[n].shape, kind) for n in ("key", "value")}
    )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout(rng, layout):
    check_attention(operands(rng), (layout,), mask=samples.tensor(rng, (13, 37), "bool"))


@pytest.mark.parametrize("extent", ["queries", "keys", "depth", "width"])
def test_every_tail(rng, extent):
    for count in (1, 2, 3, 4, 5, 6, 7, 8, 9, 15, 16, 17, 33, 64, 65, 129):
        check_attention(operands(rng, **{extent: count}))


@pytest.mark.parametrize(
    "leading",
    [
        ((), (), ()),
        ((2, 3), (), ()),
        ((3,), (2, 3), (1, 3)),
        ((2, 6), (2, 2), (2, 2)),
        ((2, 6), (1, 3), (1, 3)),
        ((2, 6), (2, 1), (2, 1)),
    ],
    ids=str,
)
def test_leading_axes_broadcast_and_heads_are_shared(rng, leading):
    check_attention(operands(rng, leading=leading))


@pytest.mark.parametrize(("queries", "keys"), [(1, 37), (37, 37), (13, 150), (150, 13), (270, 270)])
def test_a_causal_query_sees_the_keys_up_to_its_own_index(rng, queries, keys):
    check_attention(operands(rng, queries, keys), causal=True)


@pytest.mark.parametrize("shape", [(37,), (13, 1), (2, 1, 1, 37), (2, 6, 13, 37)], ids=str)
@pytest.mark.parametrize("kind", ["bool", "float32"])
def test_masks_broadcast(rng, kind, shape):
    tensors = operands(rng, leading=((2, 6), (2, 2), (2, 2)))
    check_attention(tensors, mask=samples.tensor(rng, shape, kind))


@causal_or_not
@pytest.mark.parametrize("added", [False, True])
def test_a_query_that_sees_no_key_gives_zeros(rng, added, causal):
    # Rows 5 and 6 see nothing for whole blocks of keys, at one end or the other.
    mask = samples.tensor(rng, (13, 1100), "bool")
    mask[0, 0] = mask[3] = mask[5, :-3] = mask[6, 3:] = False
    mask[5, -1] = mask[6, 0] = True
    check_attention(operands(rng, keys=1100), mask=as_added(mask) if added else mask, causal=causal)


@pytest.mark.parametrize("scale", [0.0, -0.5, 30.0])
def test_scale(rng, scale):
    check_attention(operands(rng, keys=700), scale=scale, mask=samples.tensor(rng, (700,), "bool"))


@pytest.mark.parametrize("slope", [-0.5, 0.5])
def test_the_largest_score_may_come_first_or_last(rng, slope):
    check_attention(operands(rng, keys=1100), mask=slope * np.arange(1100, dtype=np.float32) - 1000)


def test_nan_in_a_query_spoils_only_its_row(rng):
    tensors = operands(rng)
    tensors["query"][1, 5, 3] = np.nan
    check_attention(tensors)


@pytest.mark.parametrize("draw", range(20))
def test_random_case(rng, draw):
    queries, keys = pick(rng, [1, int(rng.integers(2, 21)), 35]), int(rng.integers(1, 80))
    depth, width = (pick(rng, [1, 3, 8, 17, 32, 64]) for _ in range(2))
    heads, shared = pick(rng, [((), ()), ((3,), (3,)), ((2, 4), (2, 2)), ((2, 2), (1, 1))])
    kind = layers.any_float(rng)
    tensors = operands(rng, queries, keys, depth, width, kind, (heads, shared, shared))
    options = {"causal": pick(rng, [False, True]), "scale": pick(rng, [None, 0.3])}
    if mask := pick(rng, [None, "bool", kind]):
        shape = samples.broadcastable(rng, (*heads, queries, keys))
        options["mask"] = samples.tensor(rng, shape, mask)
    check_attention(tensors, any_layouts(rng), **options)


@pytest.mark.parametrize(
    ("heads", "queries", "keys", "kind", "causal"),
    [
        ((2, 3), 197, 197, "float32", False),
        ((1,), 700, 700, "float32", True),
        ((4,), 1, 3001, "float32", False),
        ((2,), 130, 1100, "float16", False),
    ],
    ids=str,
)
def test_blocks_and_threads(rng, heads, queries, keys, kind, causal):
    tensors = operands(rng, queries, keys, 64, 64, kind, (heads,) * 3)
    expected = bounds(tensors, causal=causal)
    promises.check_threads_agree(lw.attention, expected, **tensors, causal=causal)


@pytest.mark.parametrize("name", ["query", "key", "value"])
def test_out_may_be_an_operand(rng, name):
    tensors = operands(rng, 150, 150, 24, 24)
    promises.check_in_place(lw.attention, name, bounds(tensors), **tensors)


def test_constant_keys_and_values(rng):
    tensors = operands(rng)
    promises.check_constants(lw.attention, ["key", "value"], bounds(tensors), **tensors)


@pytest.mark.parametrize(
    "empty", [{"queries": 0}, {"keys": 0}, {"width": 0}, {"leading": ((0, 2),) * 3}], ids=str
)
def test_empty_tensors(rng, empty):
    check_attention(operands(rng, **empty))


@causal_or_not
def test_the_workspace_grows_linearly(causal):
    def workspace(tokens):
        x = lw.TensorInfo((1, 8, tokens, 64), "float32")
        return lw.attention.configure(x, x, x, causal=causal, threads=2).workspace

    # Ten times the tokens, with room for blocks that are rounded up.
    assert workspace(5120) <= 12 * workspace(512)
    assert workspace(5120) < 5120 * 5120 * 4


def test_denormal_values_leave_the_floating_point_mode_alone(rng):
    tensors = operands(rng, 200, 200, 64, 64)
    y = lw.attention(**tensors | {"value": promises.denormals((2, 200, 64))})
    promises.check_denormals_survive()
    assert abs(y).max() < 1e-37


@pytest.mark.parametrize(
    ("names", "changes"),
    [
        ("query", {"query": zeros(8)}),
        ("query", {"query": zeros(6, 5, 8, dtype="complex64")}),
        ("key", {"key": zeros(6, 7, 9)}),
        ("value", {"value": zeros(6, 9, 3)}),
        ("key|value", {"key": zeros(4, 7, 8), "value": zeros(4, 7, 3)}),
        ("mask", {"mask": zeros(7, 5, dtype="bool")}),
        ("scale", {"scale": "junk"}),
        ("out", {"out": zeros(6, 5, 8)}),
    ],
)
def test_refused(names, changes):
    arguments = {"query": zeros(6, 5, 8), "key": zeros(6, 7, 8), "value": zeros(6, 7, 3)} | changes
    promises.check_refused(lw.attention, names, **arguments)
