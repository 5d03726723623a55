"""Timing ways against each other, in interleaved rounds."""

from __future__ import annotations

import gc
import statistics
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from lanewise.bench.calls import Way

_LAPS_PER_BATCH = 5

# A rival whose best lap is this many times the leading rival's median cannot win.
_HOPELESS = 3.0

# A call this long is warm after one pass, and too slow to be put down to a passing stall.
_SLOW_SECONDS = 0.05

# Idle workers spin for about 10 ms in PyTorch, 50 ms in ONNX Runtime and 100 ms in OpenBLAS.
_LONGEST_PAUSE = 0.15
_THREADS = Path("/proc/self/task")


@dataclass(frozen=True)
class Schedule:
    """How long to time for. In each round, each way warms up and then runs a batch of laps."""

    rounds: int = 5
    warm_up_seconds: float = 0.003
    batch_seconds: float = 0.005
    iterations: int | None = None
    """Calls in a lap. If None, as many as make a lap a fifth of the batch."""


QUICK = Schedule(rounds=2, warm_up_seconds=0.002, batch_seconds=0.003)


def race(
    ways: Sequence[Way],
    rivals: Collection[Way],
    schedule: Schedule,
    lap: Callable[[Way, int], float],
    before_round: Callable[[], None] = lambda: None,
) -> dict[Way, float]:
    """The median seconds per call of each way, as `lap` times so many calls of it.

    Of `rivals` only the fastest matters, so those far behind it leave after the first rounds.
    """
    laps: dict[Way, list[float]] = {way: [] for way in ways}
    running = list(ways)
    with _collector_paused():
        for index in range(schedule.rounds):
            before_round()
            for way in running:
                wait_for_idle_threads()
                laps[way] += _batch(partial(lap, way), schedule)
            limit = _HOPELESS * min((statistics.median(laps[way]) for way in rivals), default=0)
            if index == 0:
                limit = max(limit, _SLOW_SECONDS)
            running = [way for way in running if way not in rivals or min(laps[way]) <= limit]
    return {way: statistics.median(times) for way, times in laps.items()}


def wait_for_idle_threads() -> None:
    """Pause until the last library's workers stop spinning on the cores that the next needs."""
    deadline = time.perf_counter() + _LONGEST_PAUSE
    while _others_may_be_running() and time.perf_counter() < deadline:
        pass  # after a sleep, the next batch was sometimes twice as slow


def _others_may_be_running() -> bool:
    if not _THREADS.is_dir():
        return True
    running = 0
    for thread in _THREADS.iterdir():
        with suppress(OSError):  # the thread has just ended
            running += (thread / "stat").read_bytes().rpartition(b") ")[2].startswith(b"R")
    return running > 1


def _batch(lap: Callable[[int], float], schedule: Schedule) -> list[float]:
    # Warming up wakes the workers and fills the caches. It also tells how long a call takes.
    deadline = time.perf_counter() + schedule.warm_up_seconds
    estimate = lap(1)
    if estimate < _SLOW_SECONDS:
        estimate = min(estimate, lap(1))  # the first has only begun to refill the cache
    count = 1
    while time.perf_counter() < deadline:
        count *= 2
        estimate = min(estimate, lap(count))

    count = schedule.iterations or max(1, int(schedule.batch_seconds / _LAPS_PER_BATCH / estimate))
    deadline = time.perf_counter() + schedule.batch_seconds
    laps = [lap(count)]
    while len(laps) < _LAPS_PER_BATCH and time.perf_counter() < deadline:
        laps.append(lap(count))
    return laps


@contextmanager
def _collector_paused() -> Iterator[None]:
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
