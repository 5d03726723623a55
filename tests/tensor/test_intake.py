"""Anything with DLPack, or that `numpy.asarray` takes, is a tensor."""

import array

import numpy as np
import pytest

import lanewise as lw


class OnlyDLPack:
    def __init__(self, values):
        self.__dlpack__ = values.__dlpack__
        self.__dlpack_device__ = values.__dlpack_device__


class OnlyArrayProtocol:
    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values


class Subclass(np.ndarray):
    pass


def read_only(values):
    return np.frombuffer(values.tobytes(), values.dtype)


@pytest.mark.parametrize(
    "wrap",
    [
        OnlyDLPack,
        OnlyArrayProtocol,
        memoryview,
        read_only,
        pytest.param(lambda x: x.tolist(), id="list"),
        pytest.param(lambda x: tuple(x.tolist()), id="tuple"),
        pytest.param(lambda x: array.array("d", x), id="array"),
        pytest.param(lambda x: x.view(Subclass), id="subclass"),
        pytest.param(lambda x: x.astype(">f8"), id="big-endian"),
    ],
)
def test_each_kind_of_input(wrap):
    op = lw.l2_normalize.configure(wrap(np.zeros(2)))
    for values, expected in [([0.0, 4.0], [0, 1]), ([-2.0, 0.0], [-1, 0])]:
        for run in (lw.l2_normalize, op.run):
            y = run(wrap(np.array(values)))
            assert (type(y), y.dtype, y.tolist()) == (np.ndarray, np.float64, expected)


def test_out_through_dlpack_is_written_in_place():
    buffer = np.zeros(6, np.float32)
    out = OnlyDLPack(buffer[::2])
    assert lw.add(np.float32([1, 2, 3]), 1, out=out) is out
    assert buffer.tolist() == [2, 0, 3, 0, 4, 0]


def test_memory_mapped_files(tmp_path):
    np.arange(5000, dtype=np.float32).tofile(tmp_path / "x")
    x = np.memmap(tmp_path / "x", np.float32, mode="r")
    out = np.memmap(tmp_path / "y", np.float32, mode="w+", shape=x.shape)
    assert lw.multiply(x, 2, out=out) is out
    out.flush()
    np.testing.assert_array_equal(np.fromfile(tmp_path / "y", np.float32), 2 * np.arange(5000))
    with pytest.raises(lw.ConfigurationError, match="multiply: out"):
        lw.multiply(x, 2, out=x)


def test_numpy_scalars_are_tensors_of_rank_0():
    y = lw.multiply(np.int16(300), np.int16(300))
    assert (y.shape, y.dtype, y) == ((), np.int16, 32767)


def test_both_spellings_of_int64():
    for code in "lqlq":
        assert lw.reduce(np.array([1, 2], code), "sum") == 3


def test_the_stride_of_an_axis_of_one_is_irrelevant():
    x = np.lib.stride_tricks.as_strided(np.float32([3, 4]), (1, 2), (2**60, 4))
    assert lw.reduce(x, "sum", axis=1).tolist() == [7]


def test_an_input_that_fails_to_convert():
    class Broken:
        def __array__(self, dtype=None, copy=None):
            raise RuntimeError("lives on another device")

    with pytest.raises(lw.ConfigurationError, match=r"l2_normalize: x .*another device"):
        lw.l2_normalize(Broken())
