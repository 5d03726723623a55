"""A NumPy memory handler that aligns large results and recycles their memory.

A fresh block from the system costs a page fault for each page, which is more than most operators
spend on the same bytes. The results are ordinary arrays that own their data.
"""

from __future__ import annotations

import ctypes
import mmap
import struct
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from lanewise.backends.cpu.codegen.jit import JIT, permanent
from lanewise.backends.cpu.native import abi
from lanewise.backends.cpu.native.launcher import HUGE_PAGES_FROM_BYTES, NULL
from lanewise.backends.cpu.native.memory import address_of, words
from lanewise.lang.builder import Builder
from lanewise.lang.records import Field, Record
from lanewise.lang.statements import Function
from lanewise.lang.types import I32, I64, POINTER
from lanewise.lang.values import Literal, minimum
from lanewise.tensor.info import TensorInfo
from lanewise.tensor.intake import Array

_RECYCLE_FROM_BYTES = 32 * 1024
SET_HANDLER = 304  # PyDataMem_SetHandler
_KEPT_BYTES = 512 * 2**20
_KEPT_BLOCKS = 8
_HEADER_BYTES = mmap.PAGESIZE


class _Block(Record):
    """The page before a result's data. The handler's context is one too, and heads the list."""

    next = Field(POINTER)
    capacity = Field()


class _Recycler(NamedTuple):
    capsule: object
    release: Callable[[], None]


def handler_for(info: TensorInfo) -> object | None:
    """Our handler, or None for a result so small that NumPy's own is faster."""
    return _recycler().capsule if info.nbytes >= _RECYCLE_FROM_BYTES else None


def allocate(info: TensorInfo) -> Array:
    if (handler := handler_for(info)) is None:
        return np.ndarray(info.shape, info.dtype, strides=info.strides)
    set_handler = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)(
        abi.numpy_function(SET_HANDLER)
    )
    previous = set_handler(handler)
    try:
        return np.ndarray(info.shape, info.dtype, strides=info.strides)
    finally:
        set_handler(previous)


def release_memory() -> None:
    """Give the memory of freed results, which is kept for new ones, back to the system."""
    if _recycler.cache_info().currsize:
        _recycler().release()


@cache
def _recycler() -> _Recycler:
    functions = _malloc(), _calloc(), _realloc(), _free(), _release()
    library = permanent(JIT.load(*functions, hot=False))
    idle = address_of(permanent(words(_Block.pack())))
    *callbacks, release = (library[function.name] for function in functions)
    table = permanent(struct.pack("127sB5P", b"lanewise", 1, idle, *callbacks))
    new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_char_p] * 3)
    capsule = new_capsule(("PyCapsule_New", ctypes.pythonapi))(
        table, permanent(b"mem_handler"), None
    )
    return _Recycler(
        permanent(capsule), partial(ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(release), idle)
    )


# NumPy calls these with the GIL held, which is all that guards the list.


def _malloc() -> Function:
    k = Builder("results_malloc", POINTER, I64, returns=POINTER)
    idle, size = k.parameters
    before = k.variable(idle)
    with k.forever():
        link = _Block(k, before.get())
        block = _Block(k, link.next)
        k.leave_if(block.address == NULL)
        with k.when((block.capacity >= size) & (block.capacity <= 2 * size)):
            link.next = block.next
            k.return_(block.address + _HEADER_BYTES)
        before.set(block.address)

    capacity = (size + (_HEADER_BYTES - 1)) & -_HEADER_BYTES
    block = _Block(k, k.call(POINTER, "aligned_alloc", _HEADER_BYTES, capacity + _HEADER_BYTES))
    with k.when(block.address == NULL):
        k.return_(NULL)
    if advice := getattr(mmap, "MADV_HUGEPAGE", None):
        with k.when(size >= HUGE_PAGES_FROM_BYTES):
            k.call(I32, "madvise", block.address, capacity + _HEADER_BYTES, Literal(I32, advice))
    block.capacity = capacity
    k.return_(block.address + _HEADER_BYTES)
    return k.finish()


def _calloc() -> Function:
    k = Builder("results_calloc", POINTER, I64, I64, returns=POINTER)
    idle, count, itemsize = k.parameters
    data = k.call(POINTER, "results_malloc", idle, count * itemsize)
    with k.when(data != NULL):
        k.call(POINTER, "memset", data, Literal(I32, 0), count * itemsize)
    k.return_(data)
    return k.finish()


def _realloc() -> Function:
    k = Builder("results_realloc", POINTER, POINTER, I64, returns=POINTER)
    idle, old, size = k.parameters
    data = k.call(POINTER, "results_malloc", idle, size)
    with k.when((data != NULL) & (old != NULL)):
        k.call(
            POINTER, "memcpy", data, old, minimum(size, _Block(k, old + -_HEADER_BYTES).capacity)
        )
        k.do("results_free", idle, old, 0)
    k.return_(data)
    return k.finish()


def _free() -> Function:
    k = Builder("results_free", POINTER, POINTER, I64)
    idle, data = _Block(k, k.parameters[0]), k.parameters[1]
    with k.when(data != NULL):
        block = _Block(k, data + -_HEADER_BYTES)
        block.next, idle.next = idle.next, block.address
        _trim(k, idle, _KEPT_BLOCKS)
    return k.finish()


def _release() -> Function:
    k = Builder("results_release", POINTER)
    _trim(k, _Block(k, *k.parameters), 0)
    return k.finish()


def _trim(k: Builder, idle: _Block, most_blocks: int) -> None:
    """Keep the most recently freed blocks that fit within the limits."""
    before, blocks, room = (
        k.variable(idle.address),
        k.variable(most_blocks),
        k.variable(_KEPT_BYTES),
    )
    with k.forever():
        link = _Block(k, before.get())
        block = _Block(k, link.next)
        k.leave_if(block.address == NULL)
        with k.when((blocks.get() > 0) & (block.capacity <= room.get())):
            blocks.set(blocks.get() - 1)
            room.set(room.get() - block.capacity)
            before.set(block.address)
        with k.otherwise():
            link.next = block.next
            k.do("free", block.address)
