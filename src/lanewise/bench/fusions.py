"""How the operators that fuse several of a peer's kernels compare with each peer."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lanewise.bench.bands import Band
from lanewise.bench.results import RowResult
from lanewise.bench.summary import geometric_mean


@dataclass(frozen=True)
class Comparison:
    """One peer's time over Lanewise's, on the rows of a fusion and band that both got right."""

    fusion: str
    band: Band
    peer: str
    rows: int
    configured_ratio: float | None
    lowest_configured_ratio: float | None
    called_ratio: float | None
    lowest_called_ratio: float | None


def compare(fusion: str, rows: Sequence[RowResult], peers: Sequence[str]) -> Iterator[Comparison]:
    """A comparison for each band that has rows, with each peer."""
    for band in Band:
        if members := [row for row in rows if row.band is band]:
            yield from (_comparison(fusion, band, peer, members) for peer in peers)


def _comparison(fusion: str, band: Band, peer: str, rows: Sequence[RowResult]) -> Comparison:
    configured = [ratio for row in rows if (ratio := row.configured.lead_over(row.best_of(peer)))]
    called = [ratio for row in rows if (ratio := row.called.lead_over(row.best_of(peer)))]
    return Comparison(
        fusion=fusion,
        band=band,
        peer=peer,
        rows=len(configured),
        configured_ratio=geometric_mean(configured),
        lowest_configured_ratio=min(configured, default=None),
        called_ratio=geometric_mean(called),
        lowest_called_ratio=min(called, default=None),
    )
