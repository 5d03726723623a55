"""Arrays in every memory layout, between pages that fault when touched."""

import ctypes
import mmap

import numpy as np

LAYOUTS = (
    "contiguous",
    "transposed",
    "channels_last",
    "sliced",
    "padded",
    "reversed",
    "flipped",
    "unaligned",
    "packed",
    "byte_swapped",
)

_PROT_NONE = 0
FILLER = 0xA5

_mprotect = ctypes.CDLL(None, use_errno=True).mprotect
_mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


class Guarded:
    """An array whose first byte follows a guard page or, `at_end`, whose last precedes one.

    Every byte around and between its elements holds a filler, so that stray writes show too.
    """

    def __init__(self, shape, dtype, layout="contiguous", at_end=False):
        dtype = np.dtype(dtype)
        if layout == "byte_swapped" and dtype.name != "bfloat16":
            dtype = dtype.newbyteorder()
        strides = _strides(shape, dtype.itemsize, layout)
        reaches = [stride * max(n - 1, 0) for n, stride in zip(shape, strides, strict=True)]
        span = 0 if 0 in shape else sum(map(abs, reaches)) + dtype.itemsize
        margin = int(layout == "unaligned")

        size = (max(span + margin, 1) + mmap.PAGESIZE - 1) // mmap.PAGESIZE * mmap.PAGESIZE
        pages = np.frombuffer(mmap.mmap(-1, size + 2 * mmap.PAGESIZE), np.uint8)
        _protect(pages[: mmap.PAGESIZE], _PROT_NONE)
        _protect(pages[-mmap.PAGESIZE :], _PROT_NONE)
        self._bytes = pages[mmap.PAGESIZE : -mmap.PAGESIZE]
        self._bytes[:] = FILLER

        self._offset = size - span - margin if at_end else margin
        if span:
            self._offset -= sum(reach for reach in reaches if reach < 0)
        self.array = np.ndarray(shape, dtype, self._bytes, self._offset, strides)

    @classmethod
    def input(cls, values, layout="contiguous", at_end=False):
        """A copy of `values` that faults when written. Broadcast axes stay broadcast."""
        distinct = values[..., *(slice(None if stride else 1) for stride in values.strides)]
        guarded = cls(distinct.shape, values.dtype, layout, at_end)
        guarded.array[...] = distinct
        _protect(guarded._bytes, mmap.PROT_READ)
        if distinct.shape == values.shape:
            return guarded.array
        return np.broadcast_to(guarded.array, values.shape)

    def gaps_are_untouched(self):
        array, rest = self.array, self._bytes.copy()
        element = np.dtype(f"V{array.itemsize}")
        elements = np.ndarray(array.shape, element, rest, self._offset, array.strides)
        elements[...] = bytes([FILLER]) * array.itemsize
        return bool((rest == FILLER).all())


def _strides(shape, itemsize, layout):
    inner_to_outer = list(reversed(range(len(shape))))
    if layout == "transposed":
        inner_to_outer.reverse()
    elif layout == "channels_last" and len(shape) > 1:
        inner_to_outer.insert(0, inner_to_outer.pop(-2))

    # "packed" is a field of a record, whose stride is no multiple of its size.
    step = {"sliced": 3 * itemsize, "packed": itemsize + 1}.get(layout, itemsize)
    strides = [0] * len(shape)
    for axis in inner_to_outer:
        backward = layout == "reversed" or (layout == "flipped" and axis == 0)
        strides[axis] = -step if backward else step
        step *= max(shape[axis], 1) + (layout == "padded")
    return strides


def _protect(pages, access):
    if _mprotect(pages.ctypes.data, pages.size, access):
        raise OSError(ctypes.get_errno(), "mprotect failed")
