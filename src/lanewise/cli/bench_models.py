"""`lanewise bench MODEL...`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import lanewise as lw
from lanewise.bench.files import write_json
from lanewise.bench.models.fresh import ONE_RUN, ROUNDS, Sizes, measure_fresh
from lanewise.bench.models.inputs import ShapeChoice, made_up
from lanewise.bench.models.report import ModelReport, ModelResult
from lanewise.bench.models.steady import measure_steady
from lanewise.bench.peers import Peer, start_model_peers
from lanewise.bench.report import Machine, versions
from lanewise.bench.timing import Schedule
from lanewise.cli.inputs import parse_shapes, read_inputs
from lanewise.cli.model_tables import render
from lanewise.cli.text import plain_console


@dataclass(frozen=True)
class ModelOptions:
    shapes: Sequence[str]
    inputs: Sequence[str]
    schedule: Schedule
    fresh_rounds: int | None
    startup: bool
    sizes: int | None
    axis: int


def bench_models(
    paths: Sequence[Path], peer_names: list[str] | None, options: ModelOptions, json: Path | None
) -> None:
    peers = start_model_peers(peer_names, lw.get_threads())
    # All are loaded first, so that a bad file is refused before minutes of measuring.
    models = [lw.load(path) for path in paths]
    choices = parse_shapes(options.shapes, [port for model in models for port in model.inputs])
    results = [_measure(path, models.pop(0), choices, peers, options) for path in paths]

    report = ModelReport(Machine.current(), versions(peers), options.schedule, results)
    plain_console().print(*render(report, [peer.title for peer in peers]), sep="\n")
    if json:
        write_json(json, report.document())
    if wrong := [result.name for result in results if result.steady.ours.problem]:
        raise lw.Error(f"bench: no right answer from Lanewise on {', '.join(wrong)}")


def _measure(
    path: Path,
    model: lw.Model,
    choices: Sequence[ShapeChoice],
    peers: Sequence[Peer],
    options: ModelOptions,
) -> ModelResult:
    inputs = made_up(model.inputs, choices, read_inputs(options.inputs, model.inputs))
    model.prepare(inputs)
    sizes = (
        Sizes.drawn(options.sizes, options.axis, model.inputs, inputs) if options.sizes else None
    )
    rounds = options.fresh_rounds or ROUNDS
    return ModelResult(
        name=path.name,
        shapes={name: array.shape for name, array in inputs.items()},
        steady=measure_steady(path, model, inputs, peers, options.schedule),
        startup=measure_fresh(path, inputs, ONE_RUN, rounds) if options.startup else [],
        sizes=sizes.sizes if sizes else [],
        over_sizes=measure_fresh(path, inputs, sizes, rounds) if sizes else [],
    )
