"""How much other processes used our cores. Sharing a core can slow a threaded peer 100-fold."""

from __future__ import annotations

import os
import time
from pathlib import Path

_STAT = Path("/proc/stat")

# Over a short row the kernel's 10 ms accounting alone is off by about half of this many cores.
DISTURBING_CORES = 0.25


class InterferenceMeter:
    """Measures from when it is made. It reads Linux's accounting, and says 0 elsewhere."""

    def __init__(self) -> None:
        self._start = time.perf_counter()
        self._others = _others_seconds()

    def cores(self) -> float:
        """The average number of our cores that other processes have kept busy."""
        return max(0.0, _others_seconds() - self._others) / (time.perf_counter() - self._start)


def _others_seconds() -> float:
    if not (hasattr(os, "sched_getaffinity") and _STAT.exists()):
        return 0.0
    ours = {f"cpu{core}" for core in os.sched_getaffinity(0)}
    ticks = 0
    for name, *counts in map(str.split, _STAT.read_text().splitlines()):
        if name in ours:
            user, nice, system = map(int, counts[:3])
            ticks += user + nice + system
    return ticks / os.sysconf("SC_CLK_TCK") - time.process_time()
