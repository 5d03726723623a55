from dataclasses import replace

import pytest

from lanewise.bench import Band
from lanewise.bench.fusions import compare
from lanewise.bench.results import Arithmetic, Bandwidth, Outcome, RowResult, Status
from lanewise.bench.summary import beyond_cache, summarize, summarize_layers, worst


def row(operator: str, band: Band, seconds: float, footprint: int = 10) -> RowResult:
    """A row whose best peer takes 8 seconds and whose plain call is half as fast as its run."""
    return RowResult(
        name=f"{operator} {seconds}",
        operator=operator,
        band=band,
        footprint=footprint,
        configured=Outcome("Lanewise", "configured", Status.OK, seconds),
        called=Outcome("Lanewise", "called", Status.OK, 2 * seconds),
        peers=(
            Outcome("A", "", Status.OK, 9),
            Outcome("B", "", Status.WRONG),
            Outcome("B", "", Status.OK, 8),
        ),
        bandwidth=Bandwidth("copy", 100),
    )


ROWS = [
    row("overhead", Band.TINY, 0.5),
    row("multiply", Band.LARGE, 1),
    row("reduce", Band.LARGE, 4, footprint=200),
]


def test_means_are_geometric_and_stay_within_a_band() -> None:
    *parts, total = summarize(ROWS, beyond_cache(ROWS, cache_bytes=100))
    assert [group.operator for group in parts] == ["overhead", "multiply", "reduce"]
    assert (total.operator, total.band, total.rows) == ("all", Band.LARGE, 2)
    assert total.configured_ratio == pytest.approx(4)
    assert total.called_ratio == pytest.approx(2)
    assert total.lowest_configured_ratio == 2


def test_bandwidth_counts_only_beyond_the_cache() -> None:
    _, cached, _, total = summarize(ROWS, beyond_cache(ROWS, cache_bytes=100))
    assert cached.bandwidth_share is None
    assert total.rows_beyond_cache == 1
    assert total.bandwidth_share == pytest.approx(0.5)


def test_layers_are_summarized_by_heading_and_leave_the_bands_alone() -> None:
    shared = replace(row("conv", Band.LARGE, 1), headings=("resnet18", "resnet50"))
    own = replace(row("conv", Band.LARGE, 4), headings=("resnet50",), arithmetic=Arithmetic(8, 4))
    rows = [*ROWS, own, shared]
    assert summarize(rows, []) == summarize(ROWS, [])
    smaller, larger, total = summarize_layers(rows)
    assert (smaller.heading, smaller.rows, smaller.peak_share) == ("resnet18", 1, None)
    assert (larger.configured_ratio, larger.lowest_configured_ratio) == (pytest.approx(4), 2)
    assert (total.heading, total.rows, total.peak_share) == ("all layers", 2, pytest.approx(0.5))


def test_the_worst_rows_come_first() -> None:
    assert [result.operator for result in worst(ROWS, 2)] == ["reduce", "multiply"]


def test_a_fusion_meets_each_peer_in_each_band() -> None:
    tiny, _, slower, faster = compare("fused", ROWS, ["A", "B"])
    assert (tiny.band, tiny.rows, slower.band, slower.rows) == (Band.TINY, 1, Band.LARGE, 2)
    assert (slower.peer, slower.configured_ratio) == ("A", pytest.approx(4.5))
    assert (faster.peer, faster.configured_ratio) == ("B", pytest.approx(4))
    assert (faster.lowest_configured_ratio, faster.lowest_called_ratio) == (2, 1)
