"""What the operating system says of this machine: usable cores and cache size."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

CACHE_LINE = 64
_USUAL_LAST_LEVEL_CACHE = 16 * 2**20


def usable_cores(root: Path = Path("/")) -> int:
    """The cores that this process may run on, and that its container's quota pays for."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    return max(1, min([cores, *map(math.ceil, _quotas(root))]))


@cache
def last_level_cache_bytes() -> int:
    sizes = []
    for path in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size"):
        with suppress(OSError, ValueError):
            sizes.append(1024 * int(path.read_text().strip().removesuffix("K")))
    return max(sizes, default=_USUAL_LAST_LEVEL_CACHE)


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
