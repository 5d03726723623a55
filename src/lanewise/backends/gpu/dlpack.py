"""Reads and writes DLPack capsules, as dlpack.h 1.x lays them out."""

from __future__ import annotations

import ctypes
import sys
from typing import Any, NamedTuple

import numpy as np

from lanewise.tensor.device_array import DeviceArray
from lanewise.tensor.dtypes import DType, Kind, as_dtype
from lanewise.tensor.strides import dense_strides

CUDA = 2
_READ_ONLY = 1
_TYPE_NAMES = {0: "int{}", 1: "uint{}", 2: "float{}", 4: "bfloat{}", 5: "complex{}", 6: "bool"}
_BFLOAT = 4


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


class Description(NamedTuple):
    address: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    strides: tuple[int, ...]
    is_writable: bool


_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def capsule_of(tensor: Any, stream: int | None, writable: bool = False) -> object:
    """We leave the capsule unconsumed, so its own destructor releases the tensor."""
    torch = sys.modules.get("torch")
    if torch and isinstance(tensor, torch.Tensor) and tensor.is_cuda:
        with torch.cuda.device(tensor.device):  # PyTorch exports only from its current device.
            if writable and (tensor.is_neg() or tensor.is_conj()):
                raise BufferError("it is a lazy negation or conjugation")
            return tensor.detach().resolve_conj().resolve_neg().__dlpack__(stream=stream)
    try:
        return tensor.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:  # The protocol's way of saying that the producer is older.
        return tensor.__dlpack__(stream=stream)


def read(capsule: object) -> Description:
    tensor, flags = _open(capsule)
    name = _TYPE_NAMES.get(tensor.code, f"DLPack type {tensor.code}").format(tensor.bits)
    dtype = as_dtype(name if tensor.lanes == 1 else f"{tensor.lanes} lanes of {name}", "its dtype")
    shape = tuple(tensor.shape[: tensor.rank])
    strides = dense_strides(shape, dtype.itemsize)
    if tensor.strides:
        strides = tuple(stride * dtype.itemsize for stride in tensor.strides[: tensor.rank])
    address = (tensor.data or 0) + tensor.byte_offset
    if address % (dtype.itemsize // (2 if dtype.kind is Kind.COMPLEX else 1)):
        raise ValueError("its elements are not aligned")
    return Description(address, shape, dtype.numpy, strides, not flags & _READ_ONLY)


def export(
    array: DeviceArray, device: tuple[int, int], max_version: tuple[int, int] | None = None
) -> object:
    """NumPy builds the capsule, over memory that it never reads, and we correct its labels.

    That gives it NumPy's deleter, which unlike a Python callback is safe in any thread and at exit.
    """
    if any(stride < 0 and n > 1 for n, stride in zip(array.shape, array.strides, strict=True)):
        # DLPack allows it, but PyTorch would abort the process.
        raise BufferError("a reversed view cannot be exported; make a dense copy first")
    stand_in = array.stand_in(array.address)
    versioned = max_version is not None and np.lib.NumpyVersion(np.__version__) >= "2.1.0"
    capsule = stand_in.__dlpack__(max_version=max_version) if versioned else stand_in.__dlpack__()
    tensor, _ = _open(capsule)
    tensor.device[:] = device
    if as_dtype(array.dtype) is DType.BFLOAT16:
        tensor.code = _BFLOAT
    return capsule


def _open(capsule: object) -> tuple[_Tensor, int]:
    name = _name_of(capsule)
    if name == b"dltensor":
        return _Tensor.from_address(_pointer_of(capsule, name)), 0
    versioned = _Versioned.from_address(_pointer_of(capsule, b"dltensor_versioned"))
    if versioned.version[0] != 1:
        raise ValueError(f"it uses DLPack {versioned.version[0]}")
    return versioned.tensor, versioned.flags
