"""Where and how an operator runs, as opposed to what it computes."""

from __future__ import annotations

from typing import Any, NamedTuple

from lanewise.backends.cpu.native.pool import require_thread_count
from lanewise.runtime.memory import MemoryManager
from lanewise.tensor.errors import DeviceError, refusal, shown


class Settings(NamedTuple):
    threads: int | None
    memory: MemoryManager


DEFAULTS = Settings(None, MemoryManager())


def devices() -> list[str]:
    """The devices that operators can run on."""
    return ["cpu"]


def check_settings(device: Any, threads: Any, memory: Any) -> Settings:
    if not isinstance(device, str | None):
        raise refusal("device", device, "a name from lanewise.devices()")
    if device is not None and device not in devices():
        raise DeviceError(f"device is {shown(device)}; the devices here are {', '.join(devices())}")
    if not isinstance(memory, MemoryManager | None):
        raise refusal("memory", memory, "a lanewise.MemoryManager")
    return Settings(
        None if threads is None else require_thread_count(threads, "threads"),
        memory or DEFAULTS.memory,
    )
