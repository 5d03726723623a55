"""PyTorch's tensors work as they come, and PyTorch's layers agree with ours."""

import importlib

import numpy as np
import pytest

import lanewise as lw

pytestmark = pytest.mark.torch


@pytest.fixture
def torch():
    module = importlib.import_module("torch")
    module.manual_seed(0)
    return module


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "int16", "uint8", "complex64"])
def test_each_type_with_strides(torch, dtype):
    x = torch.arange(12).reshape(3, 4).to(getattr(torch, dtype)).T[::2]
    y = lw.multiply(x, x)
    assert (type(y), y.dtype.name, y.tolist()) == (np.ndarray, dtype, (x * x).tolist())


def test_lazy_negation_and_conjugation_are_resolved(torch):
    conjugate = torch.tensor([1 + 2j]).conj()
    assert conjugate.is_conj()
    assert conjugate.imag.is_neg()
    assert lw.multiply(conjugate, 1).tolist() == [1 - 2j]
    assert lw.multiply(conjugate.imag, 1).tolist() == [-2]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_out_is_written_in_place(torch, dtype):
    x = torch.tensor([1, 2], dtype=getattr(torch, dtype))
    for _ in range(2):
        assert lw.add(x, x, out=x) is x
    assert x.tolist() == [4, 8]


def test_tensors_with_no_plain_memory_are_refused(torch):
    for x in (torch.ones(3, device="meta"), torch.ones(3).to_sparse()):
        with pytest.raises(lw.ConfigurationError, match=r"l2_normalize: x\b"):
            lw.l2_normalize(x)
    with pytest.raises(lw.ConfigurationError, match="add: out"):
        lw.add(1j, 1j, out=torch.zeros((), dtype=torch.complex64).conj())


@pytest.mark.parametrize(
    ("layer", "kind", "groups"),
    [("Conv2d", "conv", 2), ("Conv2d", "depthwise", 4), ("ConvTranspose2d", "transposed", 2)],
)
def test_a_layers_own_parameters(torch, layer, kind, groups):
    convolution = getattr(torch.nn, layer)(4, 8, 3, groups=groups)
    norm = torch.nn.BatchNorm2d(8).eval()
    for vector in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        torch.nn.init.uniform_(vector, 0.5, 2)
    statistics = {
        "mean": norm.running_mean,
        "var": norm.running_var,
        "gamma": norm.weight,
        "beta": norm.bias,
        "epsilon": norm.eps,
    }
    x = torch.randn(2, 4, 7, 7)
    expected = norm(convolution(x)).detach()

    np.testing.assert_allclose(lw.batch_norm(convolution(x), **statistics), expected, atol=1e-5)

    parameters = convolution.weight, convolution.bias
    lw.fuse_batch_norm(
        parameters[0], bias=parameters[1], **statistics, kind=kind, groups=groups, out=parameters
    )
    np.testing.assert_allclose(convolution(x).detach(), expected, atol=1e-5)
