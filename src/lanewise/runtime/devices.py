"""Naming devices, and moving tensors between them. The GPU back end loads on first use."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, Self

from lanewise.tensor.device_array import DeviceArray, is_on_cuda
from lanewise.tensor.errors import ConfigurationError, refusal
from lanewise.tensor.info import Quantized
from lanewise.tensor.intake import Array, as_array

if TYPE_CHECKING:
    from lanewise.backends.gpu.device import Device

_REGISTRY = "lanewise.backends.gpu.registry"


def devices() -> list[str]:
    """The devices that operators can run on, such as "cpu", "opencl:0" and "cuda:0"."""
    from lanewise.backends.gpu.registry import device_names

    return ["cpu", *device_names()]


def named(name: Any) -> Device | None:
    """The device of that name, or None for the CPU."""
    if not isinstance(name, str):
        raise refusal("device", name, "a name from lanewise.devices()")
    if name == "cpu":
        return None
    from lanewise.backends.gpu.registry import find_device

    return find_device(name)


def open_devices() -> list[Device]:
    return list(getattr(sys.modules.get(_REGISTRY), "opened", {}).values())


def as_tensor(value: Any, name: str, *, writable: bool = False) -> Array | DeviceArray:
    """`value` as an array, on the host or on whichever device it is."""
    if is_on_cuda(value):
        device = named(f"cuda:{value.__dlpack_device__()[1]}")
        assert device is not None
        try:
            value = device.borrow(value, writable)
        except (BufferError, ValueError, RuntimeError) as error:
            raise ConfigurationError(f"{name} cannot be shared through DLPack: {error}") from error
    if not isinstance(value, DeviceArray):
        return as_array(value, name, writable=writable)
    if writable and not value.is_writable:
        raise ConfigurationError(f"{name} is read-only; it must be writable")
    return value


def to_device(x: Any, device: str) -> Any:
    """`x` on `device`: a `DeviceArray`, or for "cpu" a NumPy array. If already there, no copy."""
    if isinstance(x, Quantized):
        return Quantized(to_device(x.values, device), x.quantization)
    target, array = named(device), as_tensor(x, "to_device: x")
    if isinstance(array, DeviceArray):
        if array.owner is target:
            return array
        array = array.numpy()
    return array if target is None else target.write(array)


def sync() -> None:
    """Wait for all the work so far, on every device."""
    for device in open_devices():
        device.sync()


class DeviceTimer:
    """Times the work enqueued inside a `with` block, by the GPU's own events."""

    def __init__(self, device: str) -> None:
        if (found := named(device)) is None:
            raise refusal("DeviceTimer: device", device, "a GPU")
        self._device = found

    def __enter__(self) -> Self:
        self._start = self._device.mark()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop = self._device.mark()

    @property
    def seconds(self) -> float:
        """Waits for that work."""
        return self._device.seconds_between(self._start, self._stop)
