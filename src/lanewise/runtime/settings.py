"""Where and how an operator runs, as opposed to what it computes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from lanewise.backends.cpu.native.pool import require_thread_count
from lanewise.runtime.memory import MemoryManager
from lanewise.tensor.errors import refusal

if TYPE_CHECKING:
    from lanewise.backends.gpu.device import Device

SHARED_MEMORY = MemoryManager()


class Settings(NamedTuple):
    device: Device | None = None  # None is the CPU.
    threads: int | None = None
    memory: MemoryManager = SHARED_MEMORY


def check_settings(device: Device | None, threads: Any, memory: Any) -> Settings:
    if not isinstance(memory, MemoryManager | None):
        raise refusal("memory", memory, "a lanewise.MemoryManager")
    threads = None if threads is None else require_thread_count(threads, "threads")
    return Settings(device, threads, memory or SHARED_MEMORY)
