"""What the operating system says of this machine: usable cores and cache size."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

CACHE_LINE = 64
CACHE_WAYS = 8  # Of the first level, at the least.
_SET_PERIOD_BYTES = 4096
_USUAL_CORE_CACHE = 2**19
_USUAL_LAST_LEVEL_CACHE = 16 * 2**20


def usable_cores(root: Path = Path("/")) -> int:
    """The cores that this process may run on, and that its container's quota pays for."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    return max(1, min([cores, *map(math.ceil, _quotas(root))]))


def shares_a_set(stride: int) -> bool:
    """Whether rows so far apart compete for one set of the first-level cache."""
    return stride != 0 and stride % _SET_PERIOD_BYTES == 0


def last_level_cache_bytes() -> int:
    return max(_cache_sizes().values(), default=_USUAL_LAST_LEVEL_CACHE)


def core_cache_bytes() -> int:
    """The second-level cache. A very large one is shared, so a core counts on only part of it."""
    return min(_cache_sizes().get(2, _USUAL_CORE_CACHE), 4 * _USUAL_CORE_CACHE)


@cache
def _cache_sizes() -> dict[int, int]:
    sizes = {}
    for folder in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"):
        with suppress(OSError, ValueError):
            size = 1024 * int((folder / "size").read_text().strip().removesuffix("K"))
            sizes[int((folder / "level").read_text())] = size
    return sizes


def _quotas(root: Path) -> Iterator[float]:
    """The limit, in cores, of this process's control group and each one above it."""
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controllers, group = membership.split(":", 2)
        if not controllers:
            mount, files = root / "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, files = root / "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        path = Path(group.lstrip("/"))
        for folder in (path, *path.parents):
            # No limit is a missing file, "max" or -1.
            with suppress(OSError, ValueError):
                words = " ".join((mount / folder / name).read_text() for name in files).split()
                quota, period = map(int, words)
                if quota > 0:
                    yield quota / period
