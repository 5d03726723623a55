"""`lanewise bench`."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from typer import Option

import lanewise as lw
from lanewise.bench import Band, Fixture, Schedule, measure, sweep
from lanewise.bench.peers import CUDA_PEERS, PEERS, Peer, start_peers
from lanewise.bench.report import Machine, Report
from lanewise.bench.results import RowResult
from lanewise.bench.timing import QUICK
from lanewise.bench.venue import Venue, find_venue
from lanewise.cli.tables import render
from lanewise.cli.text import format_bytes, plain_console


def bench(
    filters: Annotated[
        list[str] | None,
        Option("--filter", "-k", help="Rows with all these words in their name. Repeat for more."),
    ] = None,
    bands: Annotated[
        list[Band] | None, Option("--band", "-b", help="Rows of this size. Repeat for more.")
    ] = None,
    suite: Annotated[
        sweep.Suite | None, Option("--suite", "-s", help="Only the core operators, or the layers.")
    ] = None,
    fixtures: Annotated[
        list[Path] | None, Option(help="Run this Python file's fixtures, not the standard sweep.")
    ] = None,
    seed: Annotated[
        int | None, Option(help="Move every row to a nearby shape that this number picks.")
    ] = None,
    device: Annotated[
        str, Option(help="Where to run, such as opencl or cuda:1. `lanewise info` lists them.")
    ] = "cpu",
    peers: Annotated[
        str | None,
        Option(
            help=f"Any of {', '.join(PEERS)} (on CUDA: {', '.join(CUDA_PEERS)}), with commas, "
            "or none. Default: all installed."
        ),
    ] = None,
    threads: Annotated[int | None, Option(min=1, help="Threads for every library.")] = None,
    rounds: Annotated[int | None, Option(min=1, help="Interleaved rounds for each row.")] = None,
    iterations: Annotated[
        int | None, Option(min=1, help="Calls in each timed lap. Default: a millisecond's worth.")
    ] = None,
    quick: Annotated[bool, Option("--quick", help="Fewer and shorter rounds, for tuning.")] = False,
    json_path: Annotated[
        Path | None, Option("--json", dir_okay=False, help="Also write the results to this file.")
    ] = None,
    list_rows: Annotated[bool, Option("--list", help="List the rows and run nothing.")] = False,
) -> None:
    """Time the operators beside PyTorch, ONNX Runtime, OpenVINO, OpenCV and NumPy."""
    rows = _choose_rows(fixtures or [], filters or [], bands or [], suite, seed)
    if device != "cpu":
        rows = [row for row in rows if row.runs_on_devices]
        if not rows:
            raise lw.ConfigurationError(f"bench: none of the chosen rows runs on {device}")
    if list_rows:
        for row in rows:
            typer.echo(f"{row.band:<6} {format_bytes(row.tensor_bytes):>8}  {row.name}")
        return
    # Said now, rather than after minutes of measuring.
    if json_path and not (json_path.parent.is_dir() and os.access(json_path.parent, os.W_OK)):
        raise lw.ConfigurationError(f"bench: --json needs a writable folder, got {json_path}")

    if threads:
        lw.set_threads(threads)
    venue = find_venue(device)
    libraries = start_peers(_peer_names(peers), lw.get_threads(), venue.name)
    schedule = QUICK if quick else Schedule()
    schedule = dataclasses.replace(
        schedule, rounds=rounds or schedule.rounds, iterations=iterations
    )
    results = _measure_all(rows, libraries, schedule, venue)

    report = Report(Machine.current(), venue, libraries, schedule, seed, rows, results)
    console = plain_console()
    console.print(*render(report, console.width), sep="\n")
    if json_path:
        try:
            report.write_json(json_path)
        except OSError as error:
            raise lw.Error(f"bench: cannot write {json_path}: {error.strerror}") from error
    _require_right_answers(results)


def _choose_rows(
    files: Sequence[Path],
    filters: Sequence[str],
    bands: Sequence[Band],
    suite: sweep.Suite | None,
    seed: int | None,
) -> list[Fixture]:
    rows = [row for path in files for row in sweep.rows_from_file(path)] or sweep.built_in_rows()
    rows = sweep.select(rows, filters, bands, suite)
    if not rows:
        raise lw.ConfigurationError(
            "bench: no row matches --filter, --band and --suite; see --list"
        )
    return rows if seed is None else [sweep.jittered(row, seed) for row in rows]


def _peer_names(option: str | None) -> list[str] | None:
    if option is None:
        return None
    return [] if option == "none" else [name.strip() for name in option.split(",")]


def _measure_all(
    rows: Sequence[Fixture], peers: Sequence[Peer], schedule: Schedule, venue: Venue
) -> list[RowResult]:
    console = plain_console(stderr=True)
    progress = Progress(
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
        console=console,
        auto_refresh=False,  # its thread would take the GIL in the middle of a lap
        transient=True,
        disable=not console.is_terminal,
    )
    results: list[RowResult] = []
    with progress:
        task = progress.add_task("", total=len(rows))
        for row in rows:
            progress.update(task, completed=len(results), description=row.name, refresh=True)
            results.append(measure(row, peers, schedule, venue))
    return results


def _require_right_answers(results: Sequence[RowResult]) -> None:
    failed = [row for row in results if row.problems]
    for row in failed:
        for outcome in row.problems:
            typer.echo(f"{row.name}, {outcome.way}: {outcome.problem}", err=True)
    if failed:
        raise lw.Error(
            f"bench: no right answer from Lanewise on {len(failed)} of {len(results)} rows"
        )
