"""Finds devices by name. A driver is imported only when one of its devices is asked for."""

from __future__ import annotations

import importlib
import re
import threading
from contextlib import suppress
from types import ModuleType

from lanewise.backends.gpu.device import Device
from lanewise.tensor.errors import DeviceError, shown

_DRIVERS = {"opencl": "pyopencl", "cuda": "cuda-bindings"}

opened: dict[str, Device] = {}
_lock = threading.Lock()


def device_names() -> list[str]:
    names = []
    for kind in _DRIVERS:
        with suppress(DeviceError):
            names += [f"{kind}:{number}" for number in range(_driver(kind).count_devices())]
    return names


def find_device(name: str) -> Device:
    """`name` is a kind, for its first device, or a kind and a number, as in "cuda:1"."""
    if not (match := re.fullmatch(rf"({'|'.join(_DRIVERS)})(?::([0-9]{{1,4}}))?", name)):
        raise DeviceError(f"device is {shown(name)}; it must be 'cpu', 'opencl[:n]' or 'cuda[:n]'")
    kind, number = match[1], int(match[2] or 0)
    name = f"{kind}:{number}"
    if name not in opened:
        with _lock:
            driver = _driver(kind)
            if number >= (count := driver.count_devices()):
                raise DeviceError(f"device is {name!r}, but there are only {count} of that kind")
            if name not in opened:
                opened[name] = driver.open_device(number)
    return opened[name]


def _driver(kind: str) -> ModuleType:
    try:
        return importlib.import_module(f"lanewise.backends.gpu.{kind}")
    except ImportError as error:
        raise DeviceError(
            f"{kind} needs {_DRIVERS[kind]}: install Lanewise with its `{kind}` extra, "
            f"as in pip install '.[{kind}]' ({error})"
        ) from error
