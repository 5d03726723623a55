"""Results far beyond the last-level cache, which are written with streaming stores."""

import numpy as np
import pytest

import lanewise as lw
from tests.support import reference, samples
from tests.support.guarded import Guarded

pytestmark = pytest.mark.large

# Repeating one odd-sized block keeps the references cheap and every row differently aligned.
BLOCK = (7, 1031)


def repeated(block):
    size = min(3 * lw.system_info().last_level_cache_bytes, 400 * 2**20)
    return np.tile(block, (size // block.nbytes + 1, 1, 1))


def assert_repeats(run, x, expected, layout):
    out = Guarded(x.shape, x.dtype, layout, at_end=True)
    for y in (run(x, out=out.array), run(x)):
        expected.verify(y[0])
        assert (y == y[0]).all()
    assert out.gaps_are_untouched()


@pytest.mark.parametrize(
    ("dtype", "layout"),
    [("float32", "contiguous"), ("float32", "unaligned"), ("complex64", "padded")],
)
def test_multiply(rng, dtype, layout):
    block = samples.tensor(rng, BLOCK, dtype)
    expected = reference.arithmetic("multiply", block, block, reference.SINGLE).stored(dtype)
    assert_repeats(lambda x, **out: lw.multiply(x, x, **out), repeated(block), expected, layout)


def test_multiply_bytes_in_place(rng):
    block = samples.tensor(rng, BLOCK, "uint8")
    x = repeated(block)
    lw.multiply(x, x, scale=1 / 255, out=x)
    assert (x == reference.integer_arithmetic("multiply", block, block, "uint8", 1 / 255)).all()


@pytest.mark.parametrize("axis", [1, 2])
def test_l2_normalize(rng, axis):
    def run(x, **out):
        return lw.l2_normalize(x, axis, **out)

    block = samples.tensor(rng, BLOCK)
    expected = reference.l2_normalize(block, axis - 1, reference.SINGLE).stored("float32")
    assert_repeats(run, repeated(block), expected, "contiguous")


@pytest.mark.parametrize(("layout", "axis"), [("NCHW", 0), ("NHWC", 1)])
def test_batch_norm(rng, layout, axis):
    def run(x, **out):
        return lw.batch_norm(x, **vectors, epsilon=1e-5, layout=layout, **out)

    block, vectors = samples.tensor(rng, BLOCK), samples.statistics(rng, BLOCK[axis])
    estimate = reference.batch_norm(
        block, **vectors, precision=reference.SINGLE, epsilon=1e-5, axis=axis
    )
    assert_repeats(run, repeated(block), estimate.stored("float32"), "contiguous")


def test_reduce(rng):
    block = samples.tensor(rng, BLOCK, "int16")
    x = repeated(block)
    assert lw.reduce(x, "sum") == len(x) * block.sum()
    assert (lw.reduce(x, "sum", axis=0) == len(x) * block.astype(np.int64)).all()
