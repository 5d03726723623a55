"""Scratch memory that operators share."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lanewise.backends.cpu.native import results
from lanewise.backends.cpu.native.launcher import Scratch
from lanewise.runtime.devices import open_devices

if TYPE_CHECKING:
    from lanewise.backends.gpu.device import Device
    from lanewise.backends.gpu.pool import Pool


class MemoryManager:
    """Operators given one manager share its scratch. Concurrent runs each get their own."""

    def __init__(self) -> None:
        self.scratch = Scratch()
        self._pools: dict[Device, Pool] = {}

    @property
    def peak_bytes(self) -> int:
        """The most scratch that this manager has held at one time, added up over devices."""
        return self.scratch.peak_bytes + sum(pool.peak_bytes for pool in self._pools.values())

    def pool_on(self, device: Device) -> Pool:
        if device not in self._pools:
            self._pools.setdefault(device, device.scratch_pool())
        return self._pools[device]


def release_memory() -> None:
    """Give back the memory of freed results, which is otherwise kept for new ones."""
    results.release_memory()
    for device in open_devices():
        device.release_memory()
