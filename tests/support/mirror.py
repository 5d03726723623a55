"""Copies a call's host arrays to a device with their strides, alignment and overlap intact."""

import mmap

import numpy as np
from numpy.lib.array_utils import byte_bounds

import lanewise as lw
from tests.support.guarded import FILLER

# Arrays that span more are sent as `lw.to_device` sends them, which spares several copies.
_MOST_BYTES = 64 * 2**20


class Mirror:
    """The pages that some host arrays lie in, on a device, with a filler around the elements.

    An array against a guard page is thus at an end of its block, where a sanitizer may watch.
    """

    def __init__(self, arrays, device):
        exact = [array for array in arrays if _has_a_twin(array)]
        self._regions = [_Region(group, device) for group in _sharing_pages(exact)]
        self._twins = {id(a): region.twin(a) for region in self._regions for a in region.arrays}
        for array in arrays:
            if id(array) not in self._twins:
                self._twins[id(array)] = lw.to_device(array, device)

    def __getitem__(self, array):
        return self._twins[id(array)]

    def assert_unchanged_outside(self, written):
        for region in self._regions:
            region.assert_unchanged_outside(written)


class _Region:
    def __init__(self, arrays, device):
        self.arrays = arrays
        self._start = min(_pages(array).start for array in arrays)
        size = max(_pages(array).stop for array in arrays) - self._start
        self._sent = np.full(size, FILLER, np.uint8)
        for array in arrays:
            self._elements(self._sent, array)[...] = array.view(f"V{array.itemsize}")
        self._memory = lw.to_device(self._sent, device)

    def twin(self, array):
        whole, layout = self._memory, (array.shape, array.dtype, array.strides)
        return lw.DeviceArray(whole.owner, whole.memory, self._offset(array), *layout)

    def assert_unchanged_outside(self, written):
        now = self._memory.numpy()
        for array in self.arrays:
            if any(array is each for each in written):
                self._elements(now, array)[...] = self._elements(self._sent, array)
        assert np.array_equal(now, self._sent), "the device wrote outside `out`"

    def _offset(self, array):
        return array.ctypes.data - self._start

    def _elements(self, data, array):
        opaque = f"V{array.itemsize}"
        return np.ndarray(array.shape, opaque, data, self._offset(array), array.strides)


def _has_a_twin(array):
    """Device arrays hold whole, aligned elements in the machine's byte order."""
    in_elements = all(n % array.itemsize == 0 for n in (array.ctypes.data, *array.strides))
    small = array.size > 0 and len(_pages(array)) <= _MOST_BYTES
    return in_elements and small and array.dtype.isnative


def _pages(array):
    low, high = byte_bounds(array)
    return range(low - low % mmap.PAGESIZE, high + -high % mmap.PAGESIZE)


def _sharing_pages(arrays):
    groups, end = [], 0
    for array in sorted(arrays, key=lambda array: _pages(array).start):
        if _pages(array).start >= end:
            groups.append([])
        groups[-1].append(array)
        end = max(end, _pages(array).stop)
    return groups
