"""Each way of spreading a pattern over a GPU, on the device as it is and on a small one."""

import numpy as np
import pytest

import lanewise as lw
from tests.ops.test_arithmetic import check_arithmetic
from tests.ops.test_l2_normalize import check_normalize
from tests.ops.test_reduce import check_reduce
from tests.support import samples
from tests.support.bounds import exactly
from tests.support.harness import check

pytestmark = pytest.mark.usefixtures("routed")

# The shape, and the axes that are folded.
FOLDS = {
    "tiny rows": ((1001, 3), 1),
    "short rows": ((301, 37), 1),
    "rows that fill registers": ((21, 4096), 1),
    "rows too long for registers": ((70, 40_001), 1),
    "one split row": ((700_001,), 0),
    "columns": ((37, 1001), 0),
    "split columns": ((200_003, 3), 0),
    "a middle axis": ((5, 300, 12), 1),
}
every_fold = pytest.mark.parametrize(("shape", "axis"), FOLDS.values(), ids=FOLDS)


@pytest.fixture(autouse=True, params=["as it is", "small"])
def _limits(request, limit):
    if request.param == "small":
        limit(group_size=16, local_bytes=1024, compute_units=1)


@pytest.mark.parametrize("layout", ["contiguous", "transposed", "padded", "reversed"])
def test_a_map(rng, layout):
    a, b = samples.tensor(rng, (3, 67, 132)), samples.tensor(rng, (67, 1))
    check_arithmetic("multiply", a, b, "float32", layouts=("contiguous", layout))


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_every_tail_of_a_vector_map(rng, dtype):
    for length in [*range(1, 18), 1023, 1024, 1025, 70_001]:
        x = samples.tensor(rng, (length,), dtype)
        check_arithmetic("add", x, x, dtype)


@every_fold
def test_a_sum_counts_every_element_once(rng, shape, axis):
    x = rng.integers(1, 8, shape).astype(np.float32)
    check(lw.reduce, x, op="sum", axis=axis, expected=exactly(x.sum(axis, np.float64), "float32"))


@every_fold
def test_argmax_finds_the_first_of_equals(rng, shape, axis):
    check_reduce((rng.random(shape) < 2 / shape[axis]).astype(np.float32), "argmax", axis)


def test_a_fold_over_axes_that_are_apart(rng):
    check_reduce(samples.tensor(rng, (40, 7, 2003), "int16"), "sum", (0, 2))


@every_fold
def test_rows_are_normalized_in_place_and_out_of_range(rng, shape, axis):
    x = samples.tensor(rng, shape)
    np.moveaxis(x, axis, -1)[::3] *= 2.0**70
    check_normalize(x, axis, "float32")
    expected = lw.l2_normalize(x, axis)
    np.testing.assert_allclose(lw.l2_normalize(x, axis, out=x), expected, rtol=1e-6)
