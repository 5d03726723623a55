"""Narrowing to 16-bit floats, at every value and at every boundary between two."""

import ml_dtypes
import numpy as np
import pytest

import lanewise as lw

HALVES = [np.float16, ml_dtypes.bfloat16]


def every_value(dtype):
    return np.arange(2**16, dtype=np.uint16).view(dtype)


@pytest.mark.parametrize("dtype", HALVES)
def test_every_value_widens_and_comes_back(dtype):
    values = every_value(dtype)
    widened = lw.activate(values, "identity", dtype="float32")
    np.testing.assert_array_equal(widened, values.astype(np.float32))
    back = lw.activate(widened, "identity", dtype=dtype)
    np.testing.assert_array_equal(back.astype(np.float32), widened)


@pytest.mark.parametrize("wide", [np.float32, np.float64])
@pytest.mark.parametrize("dtype", HALVES)
def test_ties_go_to_even_and_their_neighbours_do_not(dtype, wide):
    infinity = int(np.array(np.inf, dtype).view(np.uint16))
    below = np.arange(infinity, dtype=np.uint16)
    values = every_value(dtype)[:infinity].astype(np.float64)
    ties = (values + np.append(np.diff(values), values[-1] - values[-2]) / 2).astype(wide)

    def narrowed(x):
        return lw.activate(x, "identity", dtype=dtype).view(np.uint16)

    np.testing.assert_array_equal(narrowed(ties), below + below % 2)
    np.testing.assert_array_equal(narrowed(np.nextafter(ties, 0)), below)
    np.testing.assert_array_equal(narrowed(-np.nextafter(ties, np.inf)), below + 1 | 0x8000)
