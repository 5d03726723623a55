"""`out` may be an input, and any other overlap gives what separate buffers would."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import lanewise as lw
from tests.support import samples
from tests.support.calls import bits, make_call

SHAPES = [(1, 1), (5, 37), (501, 3), (203, 21), (3, 70_001), (300, 701)]

# An input and an `out` of one square shape, cut from a matrix that is a little larger.
OVERLAPS = {
    "ahead": lambda m: (m[1:, :-1], m[1:, 1:]),
    "behind": lambda m: (m[1:, 1:], m[:-1, 1:]),
    "transposed": lambda m: (m, m.T),
    "reversed": lambda m: (m, m[::-1, ::-1]),
    "interleaved": lambda m: (m[:-1:2, :-1:2], m[:-1:2, 1::2]),
    "broadcast": lambda m: (np.broadcast_to(m[0], m.shape), m),
}


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("name", ["multiply", "l2_normalize", "batch_norm", "activate"])
def test_in_place(rng, name, shape):
    call = make_call(name, rng, shape)
    x = next(iter(call.tensors.values()))
    op = call.configure()
    for run in (call, call, op.run, op.run):
        expected = bits(call())
        assert run(**call.tensors, out=x) is x
        assert bits(x) == expected


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("axis", [0, 1])
def test_in_place_when_some_rows_must_be_rescaled(rng, axis, shape):
    x = samples.tensor(rng, shape)
    np.moveaxis(x, axis, -1)[::3] *= 2.0**70
    expected = bits(lw.l2_normalize(x, axis))
    assert bits(lw.l2_normalize(x, axis, out=x)) == expected


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("vector", ["bias", "mean", "var", "gamma"])
def test_folding_in_place(rng, vector, shape):
    call = make_call("fuse_batch_norm", rng, shape)
    expected = bits(call())
    assert bits(call(out=(call.tensors["weights"], call.tensors[vector]))) == expected


@pytest.mark.parametrize("size", [21, 401])
@pytest.mark.parametrize("overlap", OVERLAPS)
@pytest.mark.parametrize("name", ["multiply", "l2_normalize", "batch_norm"])
def test_partial_overlap(rng, name, overlap, size):
    matrix = samples.tensor(rng, (size, size))
    x, out = OVERLAPS[overlap](matrix)
    call = make_call(name, rng, x.shape)
    tensors = call.tensors | {next(iter(call.tensors)): x}
    op = call.configure(**tensors, out=out)
    for run in (call, op.run):
        # The same strides in a separate buffer first, so that the shortcut knows the signature.
        _, separate = OVERLAPS[overlap](matrix.copy())
        run(**tensors, out=separate)
        np.testing.assert_allclose(run(**tensors, out=out), separate, rtol=1e-5)


def test_the_same_bytes_as_a_wider_type():
    out = np.arange(1000, dtype=np.int32)
    x = out.view(np.int16)[:1000]
    expected = x.astype(np.int32) * 3
    np.testing.assert_array_equal(lw.multiply(x, 3, out=out), expected)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("line", [0, -1])
def test_a_reduction_into_its_own_input(rng, line, axis):
    x = samples.tensor(rng, (400, 400), "int64")
    for out in (x[line], x[:, line]) * 2:
        expected = x.sum(axis)
        np.testing.assert_array_equal(lw.reduce(x, "sum", axis, out=out), expected)


def test_statistics_that_live_in_the_output(rng):
    call = make_call("batch_norm", rng, (300, 300))
    out = samples.tensor(rng, (300, 300))
    for _ in range(2):
        expected = bits(call(mean=out[0].copy()))
        assert bits(call(mean=out[0], out=out)) == expected


@pytest.mark.parametrize(
    "strides",
    [(0, 4), (16, 0), (4, 4), (8, 4), pytest.param((16, 2), marks=pytest.mark.host_only)],
    ids=str,
)
def test_an_out_that_overlaps_itself_is_refused(strides):
    x, buffer = np.ones((4, 4), np.float32), np.zeros(16, np.float32)
    with pytest.raises(lw.ConfigurationError, match="add: out"):
        lw.add(x, x, out=as_strided(buffer, x.shape, strides))
    assert not buffer.any()


def test_results_that_overlap_each_other_are_refused(rng):
    call = make_call("fuse_batch_norm", rng)
    weights, bias = out = call()
    call(out=out)
    before = bits(out)
    for run in (call, call.configure().run):
        with pytest.raises(lw.ConfigurationError, match="fuse_batch_norm: out"):
            run(**call.tensors, out=(weights, weights[0, : bias.size]))
    assert bits(out) == before
