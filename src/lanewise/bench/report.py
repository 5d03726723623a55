"""A whole sweep's results with the conditions that they were measured under, and their JSON."""

from __future__ import annotations

import platform
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path

import numpy as np

import lanewise as lw
from lanewise.bench.files import write_json
from lanewise.bench.fixture import Fixture
from lanewise.bench.fusions import Comparison, compare
from lanewise.bench.peers import Peer
from lanewise.bench.results import RowResult
from lanewise.bench.summary import Group, LayerGroup, beyond_cache, summarize, summarize_layers
from lanewise.bench.timing import Schedule
from lanewise.bench.venue import HOST, Venue

# A main tensor this large is taken to be beyond any device's caches.
DEVICE_STREAMING_BYTES = 100_000_000


@dataclass(frozen=True)
class Machine:
    processor: str
    platform: str
    target: str
    threads: int
    last_level_cache_bytes: int

    @staticmethod
    def current() -> Machine:
        info = lw.system_info()
        return Machine(
            processor=info.processor,
            platform=platform.platform(),
            target=info.target,
            threads=info.threads,
            last_level_cache_bytes=info.last_level_cache_bytes,
        )


@dataclass(frozen=True)
class Report:
    machine: Machine
    venue: Venue
    peers: Sequence[Peer]
    schedule: Schedule
    seed: int | None
    fixtures: Sequence[Fixture]
    rows: Sequence[RowResult]
    """One for each fixture."""

    @property
    def on_device(self) -> bool:
        return self.venue is not HOST

    @property
    def streaming(self) -> list[RowResult]:
        """The rows, layers apart, so large that memory's bandwidth is their limit."""
        if self.on_device:
            pairs = zip(self.fixtures, self.rows, strict=True)
            rows = [row for fixture, row in pairs if fixture.tensor_bytes >= DEVICE_STREAMING_BYTES]
        else:
            rows = beyond_cache(self.rows, self.machine.last_level_cache_bytes)
        return [row for row in rows if row.bandwidth and not row.headings]

    @property
    def fusions(self) -> list[Comparison]:
        """On a device, each fusion against each peer."""
        members: dict[str, list[RowResult]] = {}
        for fixture, row in zip(self.fixtures, self.rows, strict=True):
            if self.on_device and fixture.fusion:
                members.setdefault(fixture.fusion, []).append(row)
        peers = [peer.title for peer in self.peers]
        return [each for name, rows in members.items() for each in compare(name, rows, peers)]

    @property
    def summary(self) -> list[Group]:
        return summarize(self.rows, self.streaming)

    @property
    def layers(self) -> list[LayerGroup]:
        return summarize_layers(self.rows)

    @property
    def versions(self) -> dict[str, str]:
        return versions(self.peers)

    def write_json(self, path: Path) -> None:
        document = {
            "machine": asdict(self.machine),
            "device": self.venue.name,
            "versions": self.versions,
            "schedule": asdict(self.schedule),
            "seed": self.seed,
            "summary": [asdict(group) for group in self.summary],
            "layers": [asdict(group) for group in self.layers],
            "fusions": [asdict(comparison) for comparison in self.fusions],
            "rows": [_describe(row) for row in self.rows],
        }
        write_json(path, document)


def versions(peers: Sequence[Peer]) -> dict[str, str]:
    return {
        "Lanewise": lw.__version__,
        "Python": platform.python_version(),
        "llvmlite": metadata.version("llvmlite"),
        "NumPy": np.__version__,
        **{peer.title: peer.version for peer in peers},
    }


def _describe(row: RowResult) -> dict[str, object]:
    return {
        **asdict(row),
        "best_peer": asdict(row.best_peer) if row.best_peer else None,
        "configured_ratio": row.configured_ratio,
        "called_ratio": row.called_ratio,
        "bandwidth_share": row.bandwidth_share,
        "flops_per_second": row.flops_per_second,
        "peak_share": row.peak_share,
    }
