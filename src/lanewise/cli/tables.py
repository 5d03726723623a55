"""A benchmark report as tables."""

from collections.abc import Iterator, Sequence

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from lanewise.bench.fusions import Comparison
from lanewise.bench.interference import DISTURBING_CORES
from lanewise.bench.report import DEVICE_STREAMING_BYTES, Report
from lanewise.bench.results import Outcome, RowResult, Status
from lanewise.bench.summary import ALL_LAYERS, ALL_OPERATORS, Group, LayerGroup, worst
from lanewise.cli.text import format_bytes, format_ratio, format_seconds, format_share

_OURS = ("Configured", "Called")
_RATIOS = ("Configured\nvs best", "Called\nvs best")
_SHARE = "Bandwidth\nshare"
_PEAK_SHARE = "FMA peak\nshare"

# The terminal width that a row's table needs for each peer, and for all its other columns.
_PEER_WIDTH, _OTHER_WIDTH = 9, 90


def render(report: Report, width: int) -> Iterator[RenderableType]:
    """Every row, those that most need attention, the summary, and the conditions."""
    peers = [peer.title for peer in report.peers]
    rows_table = _wide_rows if width >= _OTHER_WIDTH + _PEER_WIDTH * len(peers) else _narrow_rows
    yield rows_table("All rows", report.rows, peers)
    lowest = worst(report.rows)
    if 0 < len(lowest) < len(report.rows):
        yield rows_table("Lowest configured ratios", lowest, peers)
    yield from _device_summary(report) if report.on_device else _host_summary(report)
    yield ", ".join(f"{name} {version}" for name, version in report.versions.items())
    if disturbed := sum(row.interference > DISTURBING_CORES for row in report.rows):
        yield Text(
            f"Other processes were busy during {disturbed} of {len(report.rows)} rows. "
            "Measure again on an idle machine.",
            "yellow",
        )


def _host_summary(report: Report) -> Iterator[RenderableType]:
    machine = report.machine
    if report.streaming:
        yield _streaming("Beyond the last-level cache", report.streaming)
    yield from _means(report, "Beyond\ncache")
    yield f"{machine.processor}, target {machine.target}, threads {machine.threads}"


def _device_summary(report: Report) -> Iterator[RenderableType]:
    size = format_bytes(DEVICE_STREAMING_BYTES)
    if report.streaming:
        yield _streaming(f"Tensors of {size} and more", report.streaming)
    yield from _means(report, f"{size}\nand more")
    if report.fusions:
        yield _fusions(report.fusions)
    yield f"Device {report.venue.name}, timed with its events; host {report.machine.processor}"
    if not report.peers:
        yield "No peer ran. PyTorch is the only one on a device, and needs CUDA."


def _means(report: Report, streaming: str) -> Iterator[Table]:
    if report.summary:
        yield _summary(report.summary, streaming)
    if report.layers:
        yield _layers(report.layers)


def new_table(title: str, labels: Sequence[str], figures: Sequence[str]) -> Table:
    table = Table(
        title=title, title_justify="left", box=box.SIMPLE, padding=(0, 1, 0, 0), pad_edge=False
    )
    for label in labels:
        table.add_column(label, overflow="fold")
    for figure in figures:
        table.add_column(figure, justify="right", overflow="fold")
    return table


def _wide_rows(title: str, rows: Sequence[RowResult], peers: Sequence[str]) -> Table:
    headings = [name.replace(" ", "\n") for name in (*_OURS, *peers)]
    table = new_table(title, ["Row", "Band"], [*headings, *_RATIOS, _share_heading(rows)])
    for row in rows:
        table.add_row(row.name, row.band, *_times(row, peers), *_verdicts(row))
    return table


def _narrow_rows(title: str, rows: Sequence[RowResult], peers: Sequence[str]) -> Table:
    """The same figures, with a row's times one under another."""
    table = new_table(title, ["Row", ""], ["Time", *_RATIOS, _share_heading(rows)])
    names = "\n".join([*_OURS, *peers])
    for row in rows:
        times = Text("\n").join(_times(row, peers))
        table.add_row(f"{row.name}\n({row.band})", names, times, *_verdicts(row), end_section=True)
    return table


def _times(row: RowResult, peers: Sequence[str]) -> list[Text]:
    outcomes = [row.configured, row.called, *map(row.best_of, peers)]
    return [time_cell(outcome, best=outcome is row.best_peer) for outcome in outcomes]


def _share_heading(rows: Sequence[RowResult]) -> str:
    return "Bandwidth\nor FMA share" if any(row.arithmetic for row in rows) else _SHARE


def _verdicts(row: RowResult) -> list[Text]:
    peak = row.peak_share
    share = Text(f"{format_share(peak)} FMA" if peak else format_share(row.bandwidth_share))
    return [ratio_cell(row.configured_ratio), ratio_cell(row.called_ratio), share]


def _streaming(title: str, rows: Sequence[RowResult]) -> Table:
    table = new_table(title, ["Row", "Probe"], ["Moved", "Bandwidth", "Share"])
    for row in rows:
        assert row.bandwidth
        table.add_row(
            row.name,
            row.bandwidth.probe,
            format_bytes(row.footprint),
            f"{format_bytes(round(row.bandwidth.bytes_per_second))}/s",
            format_share(row.bandwidth_share),
        )
    return table


def _summary(groups: Sequence[Group], streaming: str) -> Table:
    table = new_table(
        "Geometric means",
        ["Band", "Operator"],
        ["Rows", *_RATIOS, "Lowest\nratio", streaming, _SHARE, "Lowest\nshare"],
    )
    for group in groups:
        total = group.operator == ALL_OPERATORS
        table.add_row(
            group.band,
            group.operator,
            str(group.rows),
            ratio_cell(group.configured_ratio),
            ratio_cell(group.called_ratio),
            ratio_cell(group.lowest_configured_ratio),
            str(group.rows_beyond_cache or ""),
            format_share(group.bandwidth_share),
            format_share(group.lowest_bandwidth_share),
            style="bold" if total else None,
            end_section=total,
        )
    return table


def _layers(groups: Sequence[LayerGroup]) -> Table:
    table = new_table(
        "Geometric means of layers", ["Layers"], ["Rows", *_RATIOS, "Lowest\nratio", _PEAK_SHARE]
    )
    for group in groups:
        table.add_row(
            group.heading,
            str(group.rows),
            ratio_cell(group.configured_ratio),
            ratio_cell(group.called_ratio),
            ratio_cell(group.lowest_configured_ratio),
            format_share(group.peak_share),
            style="bold" if group.heading == ALL_LAYERS else None,
        )
    return table


def _fusions(comparisons: Sequence[Comparison]) -> Table:
    table = new_table(
        "Fusions against each peer",
        ["Fusion", "Band", "Peer"],
        ["Rows", *(f"{way}\n{figure}" for way in _OURS for figure in ("mean", "lowest"))],
    )
    for each in comparisons:
        table.add_row(
            each.fusion,
            each.band,
            each.peer,
            str(each.rows),
            ratio_cell(each.configured_ratio),
            ratio_cell(each.lowest_configured_ratio),
            ratio_cell(each.called_ratio),
            ratio_cell(each.lowest_called_ratio),
        )
    return table


def time_cell(outcome: Outcome, best: bool) -> Text:
    if outcome.seconds is not None:
        return Text(format_seconds(outcome.seconds), "bold" if best else "")
    return Text(outcome.status, "red" if outcome.status is Status.WRONG else "dim")


def ratio_cell(ratio: float | None) -> Text:
    return Text(format_ratio(ratio), "red" if ratio is not None and ratio < 1 else "")
