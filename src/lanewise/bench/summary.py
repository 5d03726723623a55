"""Geometric means of a sweep's rows, by operator and band or, for layers, by network."""

from __future__ import annotations

import statistics
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from lanewise.bench.bands import Band
from lanewise.bench.networks import NETWORKS
from lanewise.bench.results import RowResult

ALL_OPERATORS = "all"
ALL_LAYERS = "all layers"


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


@dataclass(frozen=True)
class LayerGroup:
    """The layers under one heading, such as a network's name. Each distinct layer counts once."""

    heading: str
    rows: int
    configured_ratio: float | None
    called_ratio: float | None
    lowest_configured_ratio: float | None
    peak_share: float | None
    """Over the rows that state their operations."""


def summarize(rows: Sequence[RowResult], streaming: Collection[RowResult]) -> list[Group]:
    """For each band, a group per operator and, if there are several, one of them all.

    Only the rows that are also in `streaming` count towards the bandwidth share.
    """
    groups = []
    core = [row for row in rows if not row.headings]
    for band in Band:
        members = [row for row in core if row.band is band]
        operators = dict.fromkeys(row.operator for row in members)
        for operator in operators:
            own = [row for row in members if row.operator == operator]
            groups.append(_group(operator, band, own, streaming))
        if len(operators) > 1:
            groups.append(_group(ALL_OPERATORS, band, members, streaming))
    return groups


def summarize_layers(rows: Sequence[RowResult]) -> list[LayerGroup]:
    """A group for each network and each other heading, then one of all the layers."""
    layers = [row for row in rows if row.headings]
    headings = dict.fromkeys([*NETWORKS, *(heading for row in layers for heading in row.headings)])
    members = {name: [row for row in layers if name in row.headings] for name in headings}
    members[ALL_LAYERS] = layers
    return [_layer_group(heading, own) for heading, own in members.items() if own]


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


def _layer_group(heading: str, rows: Sequence[RowResult]) -> LayerGroup:
    configured = [row.configured_ratio for row in rows if row.configured_ratio]
    return LayerGroup(
        heading=heading,
        rows=len(rows),
        configured_ratio=geometric_mean(configured),
        called_ratio=geometric_mean([row.called_ratio for row in rows if row.called_ratio]),
        lowest_configured_ratio=min(configured, default=None),
        peak_share=geometric_mean([row.peak_share for row in rows if row.peak_share]),
    )


def geometric_mean(values: Sequence[float]) -> float | None:
    return statistics.geometric_mean(values) if values else None
