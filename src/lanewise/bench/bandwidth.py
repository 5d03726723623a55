"""Streaming probes: how fast this machine moves as many bytes as a row must."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import lanewise as lw
from lanewise.bench.calls import Call, Way
from lanewise.bench.invocation import Invocation

# Below this, handing work to a Python thread costs more than the thread saves.
_SPLIT_BYTES = 2 << 20


@dataclass(frozen=True)
class Probe:
    """A trivial kernel over float32 streams of one length, those that it reads coming first."""

    name: str
    reads: int
    writes: int
    lanewise: Callable[..., Invocation]
    numpy: Callable[..., object]

    @staticmethod
    def nearest(bytes_read: int, bytes_written: int) -> Probe:
        """The probe whose mix of reading and writing is most like this one."""
        written = bytes_written / max(1, bytes_read + bytes_written)
        return min(_PROBES, key=lambda p: abs(p.writes / (p.reads + p.writes) - written))

    def length(self, footprint: int) -> int:
        """The elements in each stream that come to about `footprint` bytes in all."""
        return max(1, footprint // (4 * (self.reads + self.writes)))

    def bytes_moved(self, footprint: int) -> int:
        return 4 * (self.reads + self.writes) * self.length(footprint)

    @contextmanager
    def ways(self, footprint: int, threads: int) -> Iterator[list[Way]]:
        """The probe in Lanewise and in NumPy, so that a slow kernel cannot lower the bar."""
        streams = [
            np.ones(self.length(footprint), np.float32) for _ in range(self.reads + self.writes)
        ]
        with ThreadPoolExecutor(threads) as pool:
            if threads > 1 and footprint >= _SPLIT_BYTES:
                parts = list(zip(*(np.array_split(s, threads) for s in streams), strict=True))
                numpy = Call(self._run_split, pool, parts)
            else:
                numpy = Call(self.numpy, *streams)
            yield [self.lanewise(*streams).configured(), Way(numpy, name="NumPy")]

    def _run_split(self, pool: Executor, parts: list[tuple[NDArray[Any], ...]]) -> None:
        others = [pool.submit(self.numpy, *part) for part in parts[1:]]
        self.numpy(*parts[0])
        for other in others:
            other.result()


_PROBES = (
    Probe(
        "read",
        reads=1,
        writes=0,
        lanewise=lambda x: Invocation(
            lw.reduce, (x,), np.empty((), np.float32), options={"op": "sum"}
        ),
        # The integer maximum is NumPy's fastest pass over memory; its sums are not.
        numpy=lambda x: np.maximum.reduce(x.view(np.int32)),
    ),
    Probe(
        "copy",
        reads=1,
        writes=1,
        lanewise=lambda x, out: Invocation(
            lw.activate, (x,), out, options={"activation": "identity"}
        ),
        numpy=lambda x, out: np.copyto(out, x),
    ),
    Probe(
        "add",
        reads=2,
        writes=1,
        lanewise=lambda a, b, out: Invocation(lw.add, (a, b), out),
        numpy=np.add,
    ),
)
