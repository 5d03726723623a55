"""The CUDA driver, through NVIDIA's cuda-bindings.

Work goes to the legacy default stream of the device's primary context, which is where PyTorch and
CuPy put theirs unless told otherwise. Any other stream is ordered with it by events.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from cuda.bindings import driver

from lanewise.backends.gpu import dialects, dlpack, nvrtc
from lanewise.backends.gpu.device import Device, Limits
from lanewise.backends.gpu.emit import KERNEL_NAME
from lanewise.tensor.device_array import DeviceArray, Memory
from lanewise.tensor.errors import DeviceError
from lanewise.tensor.intake import Array

# The driver and DLPack both call it 1. Libraries report it as 0.
_OUR_STREAM = 1
_DEFAULT_STREAMS = (None, 0, _OUR_STREAM)
_NO_ORDERING = -1
_SUCCESS = driver.CUresult.CUDA_SUCCESS


def count_devices() -> int:
    try:
        _checked(driver.cuInit(0))
    except (RuntimeError, DeviceError) as error:
        raise DeviceError(
            f"CUDA needs an NVIDIA GPU and its driver, release 580 or later ({error})"
        ) from error
    return int(_checked(driver.cuDeviceGetCount()))


def open_device(number: int) -> Device:
    return Cuda(number)


def _checked(returned: tuple[Any, ...]) -> Any:
    status, *values = returned
    if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise MemoryError("the CUDA device is out of memory")
    if status != _SUCCESS:
        raise DeviceError(f"the CUDA driver reports {status.name}")
    return values[0] if values else None


class _Borrowed(Memory):
    """Another library's memory, which its capsule keeps alive."""

    def __init__(self, address: int, capsule: object, tensor: Any) -> None:
        super().__init__(address)
        self.capsule, self.tensor = capsule, tensor


class _Owned:
    """A driver object that is destroyed with the last reference to this."""

    def __init__(self, handle: Any, destroy: Callable[[], object]) -> None:
        self.handle = handle
        weakref.finalize(self, destroy).atexit = False


class Cuda(Device):
    dialect = dialects.CUDA

    def __init__(self, number: int) -> None:
        device = _checked(driver.cuDeviceGet(number))

        def attribute(name: str) -> int:
            which = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(_checked(driver.cuDeviceGetAttribute(which, device)))

        self._number = number
        self._architecture = (
            f"sm_{attribute('COMPUTE_CAPABILITY_MAJOR')}{attribute('COMPUTE_CAPABILITY_MINOR')}"
        )
        compiler = f"{nvrtc.version()} {nvrtc.OPTIONS} {self._architecture}"
        self._context = _checked(driver.cuDevicePrimaryCtxRetain(device))
        limits = Limits.within(
            attribute("MAX_THREADS_PER_BLOCK"),
            attribute("MAX_SHARED_MEMORY_PER_BLOCK"),
            attribute("MULTIPROCESSOR_COUNT"),
            has_float64=True,
        )
        super().__init__(f"cuda:{number}", limits, compiler)

    def borrow(self, tensor: Any, writable: bool) -> DeviceArray:
        """Share another library's tensor. Its owner orders the work so far before our stream."""
        capsule = dlpack.capsule_of(tensor, _OUR_STREAM, writable)
        found = dlpack.read(capsule)
        memory = _Borrowed(found.address, capsule, tensor)
        return DeviceArray(
            self, memory, 0, found.shape, found.dtype, found.strides, found.is_writable
        )

    def start_run(self, arrays: Sequence[DeviceArray]) -> None:
        """An array may have been borrowed long ago, and its owner have worked on it since."""
        for tensor in _lenders(arrays):
            if _current_stream(tensor) not in (0, _OUR_STREAM):
                dlpack.capsule_of(tensor, _OUR_STREAM)

    def finish_run(self, arrays: Sequence[DeviceArray]) -> None:
        """The owner of a borrowed tensor may read it, or free and reuse it, once we return."""
        for stream in set(map(_current_stream, _lenders(arrays))):
            if stream is None:
                self.sync()
            else:
                self._follow_us(stream)

    def export(self, array: DeviceArray, stream: int | None, **options: Any) -> object:
        if stream not in _DEFAULT_STREAMS:
            # We cannot know when that stream is done with it, so it is freed, which waits for all.
            array.memory.is_reusable = False
            if stream != _NO_ORDERING:
                self._follow_us(stream)
        return dlpack.export(array, (dlpack.CUDA, self._number), **options)

    def allocate(self, size: int) -> int:
        return int(self._call(driver.cuMemAlloc, size))

    def free(self, handle: int) -> None:
        self._call(driver.cuCtxSynchronize)
        self._call(driver.cuMemFree, handle)

    def upload(self, memory: Memory, host: Array) -> None:
        self._call(driver.cuMemcpyHtoD, memory.handle, host.ctypes.data, host.nbytes)

    def download(self, memory: Memory, offset: int, host: Array) -> None:
        self._call(driver.cuMemcpyDtoH, host.ctypes.data, memory.handle + offset, host.nbytes)

    def copy(self, target: DeviceArray, source: DeviceArray) -> None:
        self.start_run([target, source])
        self._call(
            driver.cuMemcpyDtoDAsync, target.address, source.address, source.nbytes, _OUR_STREAM
        )
        self.finish_run([target, source])

    def compile(self, source: str) -> bytes:
        return nvrtc.compile_source(source, self._architecture)

    def load(self, binary: bytes) -> _Owned:
        module = self._call(driver.cuModuleLoadData, binary)

        def unload() -> None:
            self.sync()
            self._call(driver.cuModuleUnload, module)

        return _Owned(self._call(driver.cuModuleGetFunction, module, KERNEL_NAME.encode()), unload)

    def launch(
        self, kernel: _Owned, groups: int, size: int, handles: Sequence[int], words: Array
    ) -> None:
        # The driver takes the address of each parameter: the pointers, then the structure.
        values = np.array([*handles, *words.view(np.uint64).tolist()], np.uint64)
        addresses = values.ctypes.data + values.itemsize * np.arange(
            len(handles) + 1, dtype=np.uint64
        )
        grid, block, shared_bytes = (groups, 1, 1), (size, 1, 1), 0
        self._call(
            driver.cuLaunchKernel,
            kernel.handle,
            *grid,
            *block,
            shared_bytes,
            _OUR_STREAM,
            addresses.ctypes.data,
            0,
        )

    def sync(self) -> None:
        self._call(driver.cuStreamSynchronize, _OUR_STREAM)

    def mark(self, flags: int = 0) -> _Owned:
        event = self._call(driver.cuEventCreate, flags)
        owned = _Owned(event, lambda: self._call(driver.cuEventDestroy, event))
        self._call(driver.cuEventRecord, event, _OUR_STREAM)
        return owned

    def seconds_between(self, start: _Owned, stop: _Owned) -> float:
        self._call(driver.cuEventSynchronize, stop.handle)
        return float(self._call(driver.cuEventElapsedTime, start.handle, stop.handle)) * 1e-3

    def _follow_us(self, stream: int | None) -> None:
        if stream not in _DEFAULT_STREAMS:
            event = self.mark(int(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING))
            self._call(driver.cuStreamWaitEvent, stream, event.handle, 0)

    def _call(self, function: Callable[..., tuple[Any, ...]], *arguments: Any) -> Any:
        """Call the driver in our context, and leave the thread's own as it was."""
        self.require_own_process()
        _checked(driver.cuCtxPushCurrent(self._context))
        try:
            return _checked(function(*arguments))
        finally:
            driver.cuCtxPopCurrent()


def _lenders(arrays: Sequence[DeviceArray]) -> list[Any]:
    return [array.memory.tensor for array in arrays if isinstance(array.memory, _Borrowed)]


def _current_stream(tensor: Any) -> int | None:
    """The stream on which a tensor's library will next use it. DLPack has no way to ask."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and isinstance(tensor, torch.Tensor):
        return int(torch.cuda.current_stream(tensor.device).cuda_stream)
    if cupy and isinstance(tensor, cupy.ndarray):
        with tensor.device:
            return int(cupy.cuda.get_current_stream().ptr)
    return None
