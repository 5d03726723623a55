"""What Lanewise has found out about this machine, and what it has compiled."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lanewise.backends import disk_cache
from lanewise.backends.cpu.codegen import llvm
from lanewise.backends.cpu.codegen.jit import JIT
from lanewise.backends.cpu.host import last_level_cache_bytes
from lanewise.backends.cpu.native.pool import get_threads
from lanewise.backends.cpu.targets import host_target, supported_targets
from lanewise.lang.types import F32, F64
from lanewise.tensor.dtypes import DType, Kind, as_dtype
from lanewise.tensor.errors import ConfigurationError


@dataclass(frozen=True, slots=True)
class SystemInfo:
    target: str
    supported_targets: tuple[str, ...]
    processor: str
    threads: int
    last_level_cache_bytes: int
    cache_dir: Path
    cache_entries: int
    cache_bytes: int
    cache_limit_bytes: int
    kernels_compiled: int  # By this process; one loaded from disk does not count.
    kernels_in_memory: int


def peak_flops(dtype: Any = "float32") -> float:
    """Measure the operations a second of nothing but multiply-adds, on the threads now in use.

    16-bit floats are computed in float32, and have its peak.
    """
    from lanewise.backends.cpu.peak import operations_per_second

    if (kind := as_dtype(dtype)).kind is not Kind.FLOAT:
        raise ConfigurationError(f"peak_flops: dtype is {kind}; it must be a real float type")
    return operations_per_second(F64 if kind is DType.FLOAT64 else F32, get_threads())


def system_info() -> SystemInfo:
    entries = disk_cache.entries()
    return SystemInfo(
        target=host_target().name,
        supported_targets=tuple(target.name for target in supported_targets()),
        processor=llvm.processor_name(),
        threads=get_threads(),
        last_level_cache_bytes=last_level_cache_bytes(),
        cache_dir=disk_cache.folder(),
        cache_entries=len(entries),
        cache_bytes=sum(status.st_size for status in entries.values()),
        cache_limit_bytes=disk_cache.LIMIT_BYTES,
        kernels_compiled=disk_cache.COUNTS["compiled"],
        kernels_in_memory=len(JIT.recent),
    )
