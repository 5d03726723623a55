"""A call like an earlier one takes a native shortcut, which must notice every difference."""

import numpy as np
import pytest

import lanewise as lw
from tests.support import samples


def test_each_option_is_part_of_the_signature():
    a = np.int16([201, -201, 7])
    variants = [
        ({}, [32767, 32767, 49]),
        ({"overflow": "wrap"}, [-25135, -25135, 49]),
        ({"scale": 0.5}, [20200, 20200, 24]),
        ({"scale": 0.25}, [10100, 10100, 12]),
        ({"scale": 0.5, "rounding": "nearest_up"}, [20201, 20201, 25]),
        ({"dtype": "int32"}, [40401, 40401, 49]),
        ({"dtype": np.uint8}, [255, 255, 49]),
    ]
    for options, expected in variants * 3:
        assert lw.multiply(a, a, **options).tolist() == expected


def test_equal_numbers_of_different_types_are_different_operands():
    x = np.uint8([3])
    for number, dtype in [(2, "uint8"), (2.0, "float32"), (2 + 0j, "complex64")] * 3:
        y = lw.multiply(x, number)
        assert (y.dtype.name, y.item()) == (dtype, 6)


def test_the_sign_of_a_zero_scalar_is_kept():
    x = np.float32([1])
    for zero in (0.0, -0.0) * 3:
        assert np.signbit(lw.multiply(x, zero)[0]) == np.signbit(zero)


def test_keywords_in_any_order():
    a, b = np.float32([5]), np.float32([3])
    for _ in range(3):
        assert lw.subtract(a=a, b=b) == lw.subtract(b=b, a=a) == lw.subtract(a, b=b) == 2
        assert lw.subtract(b=a, a=b) == -2


def test_views_of_one_buffer_are_told_apart(rng):
    x = samples.tensor(rng, (24, 24), "int32")
    views = [x, x.T, x[::-1], x[:, ::-1], x[:23], x.reshape(12, 48), x.view("u4"), x.view(">i4")]
    for view in views * 3:
        np.testing.assert_array_equal(lw.reduce(view, "sum", 1), view.sum(1))


def test_a_mutable_option_is_read_on_every_call():
    x, axes = np.ones((2, 3), np.float32), [0]
    for axis in (0, 0, 1, 1):
        axes[0] = axis
        status = lw.reduce.validate(x, "sum", axes)
        assert not status or lw.reduce(x, "sum", axes).shape == (3 - axis,)


def test_an_out_that_has_become_read_only_is_refused():
    x, out = np.ones(8, np.float32), np.zeros(8, np.float32)
    op = lw.add.configure(x, x)
    for run in (lw.add, op.run):
        out.flags.writeable = True
        run(x, x, out=out), run(x, x, out=out)
        out.flags.writeable = False
        with pytest.raises(lw.ConfigurationError, match=r"add: out .*read-only"):
            run(x, 2 * x, out=out)
        assert out.tolist() == [2] * 8


def test_many_signatures_in_turn():
    for length in list(range(1, 700)) * 2:
        assert lw.reduce(np.ones(length, np.int32), "sum") == length
