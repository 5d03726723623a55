"""The parts of CPython's and NumPy's binary interfaces that the native entry relies on."""

from __future__ import annotations

import ctypes
from functools import cache

import numpy as np

from lanewise.backends.cpu.native.memory import address_of
from lanewise.lang.records import WORD, Field, Record
from lanewise.lang.types import I32, POINTER
from lanewise.tensor.info import Quantized

TUPLE_ITEMS = tuple.__basicsize__
WRITEABLE = 0x0400


class Object(Record):
    references = Field()
    type = Field(POINTER)


class Sequence(Object):
    """A tuple or a list. Only a list has `items`; a tuple's follow at `TUPLE_ITEMS`."""

    length = Field()
    items = Field(POINTER)


class Number(Object):
    """A float, or the two parts of a complex."""

    parts = Field(length=2)


class NDArray(Object):
    data = Field(POINTER)
    rank = Field(I32)
    shape = Field(POINTER)
    strides = Field(POINTER)
    base = Field(POINTER)
    dtype = Field(POINTER)
    flags = Field(I32)


class Descriptor(Object):
    scalar_type = Field(POINTER)
    identity = Field()  # The kind, type code, byte order and type number, in one word.


class QuantizedObject(Object):
    """Python lays out slots in alphabetical order."""

    quantization = Field(POINTER)
    values = Field(POINTER)


def peek(address: int, field: Field) -> int:
    reader = ctypes.c_int32 if field.type == I32 else ctypes.c_int64
    return reader.from_address(address + field.offset).value


def numpy_function(index: int) -> int:
    """An entry of NumPy's C API table, whose indices are fixed."""
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    capsule = np._core._multiarray_umath._ARRAY_API  # type: ignore[attr-defined]
    return _word(pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None), index)


@cache
def layouts_hold() -> bool:
    """Whether objects look as described above. If not, every call takes the Python path."""
    array = np.zeros((6, 5), np.float32)[::2, 1:]
    frozen = np.broadcast_to(array, array.shape)
    quantized = object.__new__(Quantized)
    object.__setattr__(quantized, "values", array)
    object.__setattr__(quantized, "quantization", frozen)
    pair, listed, at = (array, frozen), [array], id(array)
    # Each test comes before any that would follow a pointer on the strength of it.
    return (
        object.__basicsize__ == Object.size
        and peek(at, Object.type) == id(np.ndarray)
        and peek(at, NDArray.data) == address_of(array)
        and peek(at, NDArray.rank) == 2
        and peek(at, NDArray.dtype) == id(array.dtype)
        and peek(at, NDArray.flags) & ~peek(id(frozen), NDArray.flags) & WRITEABLE != 0
        and _word(peek(at, NDArray.shape), 1) == array.shape[1]
        and _word(peek(at, NDArray.strides), 0) == array.strides[0]
        and peek(id(array.dtype), Descriptor.identity) >> 32 == array.dtype.num
        and peek(id(quantized), QuantizedObject.values) == at
        and peek(id(quantized), QuantizedObject.quantization) == id(frozen)
        and peek(id(pair), Sequence.length) == 2
        and _word(id(pair) + TUPLE_ITEMS, 1) == id(frozen)
        and peek(id(listed), Sequence.length) == 1
        and _word(peek(id(listed), Sequence.items), 0) == at
        and ctypes.c_double.from_address(id(0.25) + Number.parts.offset).value == 0.25
        and ctypes.c_double.from_address(id(0.25j) + Number.parts.offset + WORD).value == 0.25
    )


def _word(address: int, index: int) -> int:
    return ctypes.c_int64.from_address(address + index * WORD).value
