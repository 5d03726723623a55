"""A CUDA driver over host memory, which runs no kernel and notes every call.

Its types and enumerations are those of NVIDIA's bindings, and so are its checks of arguments.
"""

import ctypes
import functools
import itertools
from typing import NamedTuple

import numpy as np
import pytest
from cuda.bindings import driver

_ATTRIBUTES = {
    "COMPUTE_CAPABILITY_MAJOR": 7,
    "COMPUTE_CAPABILITY_MINOR": 5,
    "MAX_THREADS_PER_BLOCK": 1024,
    "MAX_SHARED_MEMORY_PER_BLOCK": 48 * 1024,
    "MULTIPROCESSOR_COUNT": 40,
}
_NEED_NO_CONTEXT = ("cuInit", "cuDevice", "cuCtxPush")


class Launch(NamedTuple):
    threads: int
    stream: int
    parameters: list[int]  # The first word of each.


class FakeDriver:
    """Stands in for `cuda.bindings.driver`. `failures` maps a function's name to its status."""

    def __init__(self):
        self.calls, self.launches, self.failures = [], [], {}
        self.blocks, self.contexts, self.events = {}, [], {}
        self.parameter_count = 0  # A real driver reads it from the module.
        self._handles = itertools.count(0x1000)

    def __getattr__(self, name):
        real = getattr(driver, name)
        return functools.partial(self._call, name) if name.startswith("cu") else real

    def history(self, *names):
        """The calls of these functions, in order, as (name, *arguments)."""
        return [call for call in self.calls if call[0] in names]

    def _call(self, name, *arguments):
        if _has_no_real_driver():
            # The bindings convert their arguments before they look for the driver.
            with pytest.raises(RuntimeError):
                getattr(driver, name)(*arguments)
        assert self.contexts or name.startswith(_NEED_NO_CONTEXT), f"{name} has no context"
        self.calls.append((name, *arguments))
        if name in self.failures:
            return getattr(driver.CUresult, self.failures[name]), None
        value = getattr(type(self), f"_{name}")(self, *arguments)
        return (driver.CUresult.CUDA_SUCCESS, *([] if value is None else [value]))

    def _nothing(self, *arguments):
        pass

    _cuInit = _cuCtxSynchronize = _cuStreamSynchronize = _cuModuleUnload = _nothing

    def _cuDeviceGetCount(self):
        return 1

    def _cuDeviceGet(self, number):
        return driver.CUdevice(number)

    def _cuDeviceGetAttribute(self, attribute, device):
        return _ATTRIBUTES[attribute.name.removeprefix("CU_DEVICE_ATTRIBUTE_")]

    def _cuDevicePrimaryCtxRetain(self, device):
        return driver.CUcontext(next(self._handles))

    def _cuCtxPushCurrent(self, context):
        self.contexts.append(context)

    def _cuCtxPopCurrent(self):
        return self.contexts.pop()

    def _cuMemAlloc(self, size):
        assert size > 0
        block = np.zeros(size, np.uint8)
        self.blocks[block.ctypes.data] = block
        return driver.CUdeviceptr(block.ctypes.data)

    def _cuMemFree(self, address):
        del self.blocks[int(address)]

    def _copy(self, target, source, size, stream=None):
        ctypes.memmove(int(target), int(source), size)

    _cuMemcpyHtoD = _cuMemcpyDtoH = _cuMemcpyDtoDAsync = _copy

    def _cuModuleLoadData(self, image):
        assert image.startswith(b"\x7fELF")
        self._image = image
        return driver.CUmodule(next(self._handles))

    def _cuModuleGetFunction(self, module, name):
        assert b"\0" + name + b"\0" in self._image
        return driver.CUfunction(next(self._handles))

    def _cuLaunchKernel(self, kernel, gx, gy, gz, bx, by, bz, shared, stream, parameters, extra):
        assert isinstance(kernel, driver.CUfunction)
        assert 0 < gx < 2**31
        assert 0 < bx * by * bz <= _ATTRIBUTES["MAX_THREADS_PER_BLOCK"]
        addresses = (ctypes.c_void_p * self.parameter_count).from_address(parameters)
        words = [ctypes.c_uint64.from_address(address).value for address in addresses]
        self.launches.append(Launch(gx * gy * gz * bx * by * bz, int(stream), words))

    def _cuEventCreate(self, flags):
        event = driver.CUevent(next(self._handles))
        self.events[int(event)] = None
        return event

    def _cuEventRecord(self, event, stream):
        self.events[int(event)] = int(stream)

    def _cuEventDestroy(self, event):
        del self.events[int(event)]

    def _cuEventSynchronize(self, event):
        assert self.events[int(event)] is not None, "the event was never recorded"

    def _cuStreamWaitEvent(self, stream, event, flags):
        self._cuEventSynchronize(event)

    def _cuEventElapsedTime(self, start, stop):
        return 250.0


@functools.cache
def _has_no_real_driver():
    """A real one must never be given these handles."""
    try:
        driver.cuDriverGetVersion()
    except RuntimeError:
        return True
    return False
