"""NVRTC compiles the CUDA source of every pattern and type, which needs no GPU."""

import functools
import importlib

import pytest

import lanewise as lw
from lanewise.backends.gpu import dialects, executable
from lanewise.backends.gpu.device import Limits
from tests.conformance import acl
from tests.conformance.test_validate import arguments
from tests.ops.test_elementwise import MATH
from tests.ops.test_reduce import OPS
from tests.support import samples
from tests.support.bounds import ROUND

pytest.importorskip("cuda.bindings", reason="no NVRTC (see `make test-gpu`)")
nvrtc = importlib.import_module("lanewise.backends.gpu.nvrtc")

LIMITS = Limits(group_size=256, local_bytes=48 * 1024, compute_units=80, has_float64=True)
NUMBERS = (*samples.INTEGERS, *samples.FLOATS, *samples.COMPLEX, *samples.QUANTIZED)

every_type = pytest.mark.parametrize("kind", ["bool", *NUMBERS])


def info(kind, *shape):
    if kind in samples.QUANTIZED:
        return lw.TensorInfo(shape, kind[1:], lw.Quantization(0.5, 3))
    return lw.TensorInfo(shape, kind)


@functools.cache
def cubin(source, architecture="sm_75"):
    return nvrtc.compile_source(source, architecture)


def sources(operator, *args, **kwargs):
    return executable.sources(operator._describe(*args, **kwargs).patterns, dialects.CUDA, LIMITS)


def assert_compiles(operator, *args, **kwargs):
    assert {cubin(source)[:4] for source in sources(operator, *args, **kwargs)} == {b"\x7fELF"}


@every_type
def test_map(kind):
    assert_compiles(lw.multiply, info(kind, 4099), info(kind, 4099))
    assert_compiles(lw.add, info(kind, 33, 35), info(kind, 33, 1))


@every_type
def test_reduce(kind):
    assert_compiles(lw.reduce, info(kind, 2**22), "sum")
    assert_compiles(lw.reduce, info(kind, 64, 2**16), "prod" if "complex" in kind else "argmax", 0)


@pytest.mark.parametrize("kind", NUMBERS)
def test_rows(kind):
    assert_compiles(lw.l2_normalize, info(kind, 1000, 100))


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((1000, 4096), 1), ((1000, 40_001), 1), ((2**22,), 0), ((20, 4096), 0), ((2**20, 3), 0)],
    ids=str,
)
def test_each_schedule_of_rows(shape, axis):
    assert_compiles(lw.l2_normalize, info("float32", *shape), axis)


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("kind", ["float16", "float64", "int64"])
def test_each_fold(kind, op):
    assert_compiles(lw.reduce, info(kind, 1000, 100), op, 1)


@every_type
@pytest.mark.parametrize("source", ["float32", "float64"])
def test_each_conversion(source, kind):
    x = info(source if kind != "bool" else kind, 64)
    assert_compiles(lw.multiply, x, x, out=info(kind, 64))


@pytest.mark.parametrize("rounding", ROUND)
@pytest.mark.parametrize("kind", ["int32", "int64", "uint64"])
def test_wide_integers(kind, rounding):
    x = info(kind, 64)
    assert_compiles(lw.multiply, x, x, scale=1 / 255, rounding=rounding)


@pytest.mark.parametrize("name", MATH)
@pytest.mark.parametrize("kind", ["float32", "float64"])
def test_math(kind, name):
    assert_compiles(lw.elementwise(lambda x: getattr(lw.math, name)(x)), info(kind, 64))


def test_indices_beyond_32_bits():
    assert_compiles(lw.add, info("uint8", 2**17, 2**16 + 1), info("uint8", 2**17, 1))
    assert_compiles(lw.reduce, info("uint8", 2**31 + 8), "argmax")


@pytest.mark.parametrize("name", [name for name in acl.OPERATORS if name not in acl.HOST_ONLY])
def test_conformance_cases(name):
    for case in acl.load(f"{name}/cases.json")[::8]:
        call = acl.Call(name, case)
        assert_compiles(call.operator, **arguments(call))


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90", "sm_120"])
def test_later_architectures(architecture):
    (source,) = sources(lw.l2_normalize, info("float16", 1000, 100))
    assert cubin(source, architecture) != cubin(source)


def test_a_compile_error_carries_the_log():
    with pytest.raises(lw.DeviceError, match="nonsense"):
        cubin("nonsense x;")
