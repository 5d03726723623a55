"""PyTorch's and CuPy's tensors on a real NVIDIA GPU: shared with no copy, and in order."""

import importlib

import numpy as np
import pytest

import lanewise as lw

pytestmark = pytest.mark.torch

# So many passes over so much memory are still in flight when the next call is enqueued.
SIZE, PASSES = 2**25, 50


@pytest.fixture(autouse=True)
def _needs_cuda(request):
    if request.config.getoption("device") != "cuda:0":
        pytest.skip("needs an NVIDIA GPU (see `make check-cuda`)")


@pytest.fixture
def torch():
    return importlib.import_module("torch")


@pytest.fixture
def cupy():
    return importlib.import_module("cupy")


@pytest.fixture(params=["torch", "cupy"])
def library(request):
    """One of the two, with its arrays on the GPU by default."""
    module = request.getfixturevalue(request.param)
    with module.device("cuda") if request.param == "torch" else module.cuda.Device(0):
        yield module


@pytest.fixture(params=["default stream", "side stream"])
def stream(request, library):
    """Makes a stream the library's current one. The side stream waits for no other."""
    is_torch = library.__name__ == "torch"
    if request.param == "default stream":
        chosen = library.cuda.default_stream() if is_torch else library.cuda.Stream.null
    else:
        chosen = library.cuda.Stream() if is_torch else library.cuda.Stream(non_blocking=True)
    with library.cuda.stream(chosen) if is_torch else chosen:
        yield


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "int16", "uint8", "complex64"])
def test_each_type_with_strides(torch, dtype):
    x = torch.arange(12, device="cuda").reshape(3, 4).to(getattr(torch, dtype)).T[1::2]
    y = lw.multiply(x, x)
    assert (y.device, y.dtype.name) == ("cuda:0", dtype)
    assert torch.from_dlpack(y).tolist() == (x * x).tolist()


def test_parameters_and_lazy_tensors_work_as_they_come(torch):
    parameter = torch.nn.Parameter(torch.ones(2, device="cuda"))
    assert lw.add(parameter, parameter).numpy().tolist() == [2, 2]
    conjugate = torch.tensor([1 + 2j], device="cuda").conj()
    assert lw.multiply(conjugate, 1).numpy().tolist() == [1 - 2j]
    assert lw.multiply(conjugate.imag, 1).numpy().tolist() == [-2]


def test_memory_is_shared_both_ways(library):
    theirs, ours = library.ones(3, dtype=library.float32), lw.to_device(np.ones(3), "cuda")
    assert lw.add(theirs, theirs, out=theirs) is theirs
    assert theirs.tolist() == [2, 2, 2]
    shared = library.from_dlpack(ours)
    shared += 2
    assert ours.numpy().tolist() == [3, 3, 3]


def test_a_gpu_tensor_does_not_mix_with_a_host_array(library):
    with pytest.raises(lw.ConfigurationError, match="cuda:0"):
        lw.add(library.ones(3), np.ones(3))


@pytest.mark.usefixtures("stream")
def test_our_work_and_theirs_take_turns(library):
    x = library.zeros(SIZE, dtype=library.float32)
    for _ in range(PASSES):
        x += 1
        lw.add(x, 2.0, out=x)
    assert (float(x.min()), float(x.max())) == (3 * PASSES, 3 * PASSES)


@pytest.mark.usefixtures("stream")
def test_an_export_waits_for_our_work(library):
    y = lw.to_device(np.zeros(SIZE, np.float32), "cuda")
    for _ in range(PASSES):
        y = lw.add(y, 1.0)
    assert float(library.from_dlpack(y).min()) == PASSES


@pytest.mark.usefixtures("stream")
def test_an_input_that_its_owner_frees_at_once_is_read_first(library):
    total = lw.to_device(np.zeros(SIZE, np.float32), "cuda")
    for number in range(PASSES):
        lw.add(total, library.full((SIZE,), number, dtype=library.float32), out=total)
    assert (total.numpy() == sum(range(PASSES))).all()
