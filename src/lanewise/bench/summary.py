"""Geometric means of a sweep's rows, by operator and band."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Sequence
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
    """Over the rows beyond the last-level cache, as is the lowest."""
    lowest_bandwidth_share: float | None


def summarize(rows: Sequence[RowResult], cache_bytes: int) -> list[Group]:
    """For each band, a group per operator and, if there are several, one of them all."""
    groups = []
    for band in Band:
        members = [row for row in rows if row.band is band]
        operators = dict.fromkeys(row.operator for row in members)
        for operator in operators:
            own = [row for row in members if row.operator == operator]
            groups.append(_group(operator, band, own, cache_bytes))
        if len(operators) > 1:
            groups.append(_group(ALL_OPERATORS, band, members, cache_bytes))
    return groups


def worst(rows: Iterable[RowResult], count: int = 10) -> list[RowResult]:
    """The rows with the lowest configured ratio."""
    compared = [row for row in rows if row.configured_ratio]
    return sorted(compared, key=lambda row: row.configured_ratio or 0)[:count]


def beyond_cache(rows: Iterable[RowResult], cache_bytes: int) -> list[RowResult]:
    """The rows whose inputs and results cannot all stay in the last-level cache."""
    return [row for row in rows if row.footprint > cache_bytes]


def _group(operator: str, band: Band, rows: Sequence[RowResult], cache_bytes: int) -> Group:
    streaming = beyond_cache(rows, cache_bytes)
    configured = [row.configured_ratio for row in rows if row.configured_ratio]
    called = [row.called_ratio for row in rows if row.called_ratio]
    shares = [row.bandwidth_share for row in streaming if row.bandwidth_share]
    return Group(
        operator=operator,
        band=band,
        rows=len(rows),
        configured_ratio=_mean(configured),
        called_ratio=_mean(called),
        lowest_configured_ratio=min(configured, default=None),
        rows_beyond_cache=len(streaming),
        bandwidth_share=_mean(shares),
        lowest_bandwidth_share=min(shares, default=None),
    )


def _mean(values: Sequence[float]) -> float | None:
    return statistics.geometric_mean(values) if values else None
