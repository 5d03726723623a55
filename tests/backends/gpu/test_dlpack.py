"""DLPack capsules, over host memory so that NumPy and PyTorch can check them with no GPU."""

import importlib
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import lanewise as lw
from lanewise.backends.gpu import dlpack
from lanewise.tensor.device_array import Memory
from tests.support import samples

HOST = (1, 0)
OWNER = SimpleNamespace(name="cpu")
NUMPY_TYPES = ("bool", *samples.INTEGERS, "float16", "float32", "float64", *samples.COMPLEX)


def posing_as_device_array(host):
    layout = host.shape, host.dtype, host.strides, host.flags.writeable
    return lw.DeviceArray(OWNER, Memory(host.ctypes.data), 0, *layout)


class Producer(SimpleNamespace):
    """Exports `array`, in a versioned capsule or the older kind."""

    def __dlpack_device__(self):
        return HOST

    def __dlpack__(self, *, max_version=None, **options):
        return dlpack.export(self.array, HOST, max_version if self.versioned else None)


def description_of(host):
    return host.ctypes.data, host.shape, host.dtype, host.strides, host.flags.writeable


@pytest.mark.parametrize("dtype", NUMPY_TYPES)
def test_reading_numpys_capsules(rng, dtype):
    host = samples.tensor(rng, (4, 6), dtype)
    for view in (host, host.T, host[::-1, 1::2], host[1, 2, ...]):
        assert dlpack.read(dlpack.capsule_of(view, None)) == description_of(view)


def test_a_producer_from_before_versions():
    host = np.ones(3)
    old = SimpleNamespace(__dlpack__=lambda stream: host.__dlpack__())
    assert dlpack.read(dlpack.capsule_of(old, None)) == description_of(host)


@pytest.mark.parametrize("versioned", [False, True])
@pytest.mark.parametrize("dtype", NUMPY_TYPES)
def test_numpy_reads_our_capsules(rng, dtype, versioned):
    host = samples.tensor(rng, (4, 6), dtype)
    for view in (host, host.T, host[1:, 1::2], host[1, 2, ...]):
        shared = np.from_dlpack(Producer(array=posing_as_device_array(view), versioned=versioned))
        assert description_of(shared)[:-1] == description_of(view)[:-1]


def test_read_only_survives_both_ways():
    host = np.broadcast_to(np.ones(3), (2, 3))
    assert not dlpack.read(dlpack.capsule_of(host, None)).is_writable
    producer = Producer(array=posing_as_device_array(host), versioned=True)
    assert not np.from_dlpack(producer).flags.writeable


@pytest.mark.parametrize("consume", [np.from_dlpack, Producer.__dlpack__], ids=["used", "unused"])
def test_a_capsule_keeps_its_array_alive_and_no_longer(consume):
    host = np.ones(3)
    array = posing_as_device_array(host)
    holder, reference = consume(Producer(array=array, versioned=True)), weakref.ref(array)
    del array
    assert reference() is not None
    del holder
    assert reference() is None


def test_unaligned_elements_are_refused():
    with pytest.raises(ValueError, match="aligned"):
        dlpack.read(np.zeros(9, np.uint8)[1:].view(np.float32).__dlpack__())


@pytest.mark.torch
@pytest.mark.parametrize("dtype", ["bool", "int64", "float16", "bfloat16", "complex64"])
def test_there_and_back_with_pytorch(dtype):
    torch = importlib.import_module("torch")
    tensor = torch.arange(24).reshape(4, 6).to(getattr(torch, dtype)).T[1::2]
    found = dlpack.read(dlpack.capsule_of(tensor, None))
    array = lw.DeviceArray(OWNER, Memory(found.address), 0, *found[1:])
    back = torch.from_dlpack(Producer(array=array, versioned=True))
    assert found.dtype.name == dtype
    assert (back.data_ptr(), back.dtype) == (tensor.data_ptr(), tensor.dtype)
    assert back.tolist() == tensor.tolist()


@pytest.mark.torch
def test_a_type_that_we_lack_is_refused():
    torch = importlib.import_module("torch")
    with pytest.raises(lw.ConfigurationError, match="dtype"):
        dlpack.read(dlpack.capsule_of(torch.zeros(3, dtype=torch.float8_e5m2), None))


def test_a_reversed_view_is_not_exported():
    with pytest.raises(BufferError, match="reversed"):
        dlpack.export(posing_as_device_array(np.ones(8)[::-1]), HOST)
