"""Where a row runs, which decides its clock and what its bandwidth is compared with."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Protocol

import numpy as np

import lanewise as lw
from lanewise.bench.bandwidth import Probe
from lanewise.bench.calls import Call, Way
from lanewise.bench.invocation import Invocation

# Two events with little between them can get the same time stamp.
_SHORTEST_LAP = 1e-7


@dataclass(frozen=True)
class Stream:
    """Ways to move about as many bytes as a row does, with next to no arithmetic."""

    name: str
    bytes_moved: int
    ways: Sequence[Way]


class Venue(Protocol):
    @property
    def name(self) -> str:
        """The name in `lanewise.devices()`."""

    def load(self, invocation: Invocation) -> Invocation:
        """The invocation with its tensors here."""

    def stream(self, invocation: Invocation) -> AbstractContextManager[Stream]:
        """What the invocation's bandwidth is a share of."""

    def lap(self, sync: Callable[[], None], way: Way, count: int) -> float:
        """The seconds per call over `count` calls."""


class Host:
    """The CPU, timed by the wall clock."""

    name = "cpu"

    def load(self, invocation: Invocation) -> Invocation:
        return invocation

    @contextmanager
    def stream(self, invocation: Invocation) -> Iterator[Stream]:
        probe = Probe.nearest(invocation.bytes_read, invocation.bytes_written)
        with probe.ways(invocation.footprint, lw.get_threads()) as ways:
            yield Stream(probe.name, probe.bytes_moved(invocation.footprint), ways)

    def lap(self, sync: Callable[[], None], way: Way, count: int) -> float:
        start = time.perf_counter()
        way.repeat(count)
        sync()
        return (time.perf_counter() - start) / count


@dataclass(frozen=True)
class Device:
    """An OpenCL or CUDA device, timed by its own events."""

    name: str

    def load(self, invocation: Invocation) -> Invocation:
        return invocation.to_device(self.name)

    @contextmanager
    def stream(self, invocation: Invocation) -> Iterator[Stream]:
        # Whole cache lines, in case the driver is slower at a ragged end.
        half = np.ones(max(1, invocation.footprint // 256) * 32, np.float32)
        source, target = (lw.to_device(half, self.name) for _ in range(2))
        yield Stream("device copy", 2 * half.nbytes, [Way(Call(target.copy_from, source))])

    def lap(self, sync: Callable[[], None], way: Way, count: int) -> float:
        # With a call already queued, the device does not idle while the first timed one is made.
        way.repeat(1)
        with lw.DeviceTimer(self.name) as timer:
            way.repeat(count)
            sync()
        return max(timer.seconds, _SHORTEST_LAP) / count


HOST = Host()


def find_venue(device: str) -> Venue:
    """The venue for a name that `lanewise.to_device` takes, such as "cuda" for "cuda:0"."""
    placed = lw.to_device(np.zeros(1, np.float32), device)
    return Device(placed.device) if isinstance(placed, lw.DeviceArray) else HOST
