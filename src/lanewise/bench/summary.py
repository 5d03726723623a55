"""Geometric means of a sweep's rows, by operator and band."""

from __future__ import annotations

import statistics
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from lanewise.bench.bands import Band
from lanewise.bench.results import RowResult

ALL_OPERATORS = "all"


@dataclass(frozen=True)
class Group:
    """The rows of one operator, or of all, in one band. None means that no row had the figure."""

    operator: str
    band: Band
    rows: int
    configured_ratio: float | None
    called_ratio: float | None
    lowest_configured_ratio: float | None
    rows_beyond_cache: int
    bandwidth_share: float | None
    """Over the rows that stream from memory, as is the lowest."""
    lowest_bandwidth_share: float | None


def summarize(rows: Sequence[RowResult], streaming: Collection[RowResult]) -> list[Group]:
    """For each band, a group per operator and, if there are several, one of them all.

    Only the rows that are also in `streaming` count towards the bandwidth share.
    """
    groups = []
    for band in Band:
        members = [row for row in rows if row.band is band]
        operators = dict.fromkeys(row.operator for row in members)
        for operator in operators:
            own = [row for row in members if row.operator == operator]
            groups.append(_group(operator, band, own, streaming))
        if len(operators) > 1:
            groups.append(_group(ALL_OPERATORS, band, members, streaming))
    return groups


def worst(rows: Iterable[RowResult], count: int = 10) -> list[RowResult]:
    """The rows with the lowest configured ratio."""
    compared = [row for row in rows if row.configured_ratio]
    return sorted(compared, key=lambda row: row.configured_ratio or 0)[:count]


def beyond_cache(rows: Iterable[RowResult], cache_bytes: int) -> list[RowResult]:
    """The rows whose inputs and results cannot all stay in the last-level cache."""
    return [row for row in rows if row.footprint > cache_bytes]


def _group(
    operator: str, band: Band, rows: Sequence[RowResult], streaming: Collection[RowResult]
) -> Group:
    streaming = [row for row in rows if row in streaming]
    configured = [row.configured_ratio for row in rows if row.configured_ratio]
    called = [row.called_ratio for row in rows if row.called_ratio]
    shares = [row.bandwidth_share for row in streaming if row.bandwidth_share]
    return Group(
        operator=operator,
        band=band,
        rows=len(rows),
        configured_ratio=geometric_mean(configured),
        called_ratio=geometric_mean(called),
        lowest_configured_ratio=min(configured, default=None),
        rows_beyond_cache=len(streaming),
        bandwidth_share=geometric_mean(shares),
        lowest_bandwidth_share=min(shares, default=None),
    )


def geometric_mean(values: Sequence[float]) -> float | None:
    return statistics.geometric_mean(values) if values else None
