"""A loaded model's time for one run, in a race with each peer that gets its answer right."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import lanewise as lw
from lanewise.bench.calls import Call, Way
from lanewise.bench.interference import InterferenceMeter
from lanewise.bench.models.inputs import Arrays
from lanewise.bench.peers import OnnxRuntime, Peer
from lanewise.bench.peers.peer import ModelTask
from lanewise.bench.results import Outcome, Status, failure, fastest
from lanewise.bench.timing import Schedule, race
from lanewise.bench.venue import HOST

# Of the largest value in each output.
TOLERANCE = 1e-4

SCHEDULE = Schedule(rounds=7, warm_up_seconds=0.05, batch_seconds=0.2)
QUICK = Schedule(rounds=2, warm_up_seconds=0.02, batch_seconds=0.05)


@dataclass(frozen=True)
class Steady:
    ours: Outcome
    peers: tuple[Outcome, ...]
    error: float | None
    """Our distance from ONNX Runtime's answer. If that has none, nobody's answer was checked."""
    interference: float

    def best_of(self, library: str) -> Outcome:
        """A peer's fastest right way or, if it has none, its first."""
        return fastest(outcome for outcome in self.peers if outcome.library == library)

    @property
    def ratio(self) -> float | None:
        """The fastest right peer's time over ours."""
        return self.ours.lead_over(fastest(self.peers)) if self.peers else None


def measure_steady(
    path: Path, model: lw.Model, inputs: Arrays, peers: Sequence[Peer], schedule: Schedule
) -> Steady:
    task = ModelTask(path, inputs, [port.name for port in model.outputs])
    expected = _reference(task)
    ours = Way(Call(model.run, inputs), read=lambda outputs: list(outputs.values()))
    error = _error(ours, expected)
    entries = [(_verdict("Lanewise", "run", error), ours)]
    refusals = []
    for peer in peers:
        for offer in peer.model_offers(task):
            try:
                way = offer.build()
                entries.append((_verdict(peer.title, offer.name, _error(way, expected)), way))
            except Exception as refusal:  # each library refuses with errors of its own
                refusals.append(failure(peer.title, offer.name, refusal))

    right = [way for outcome, way in entries if outcome.status is Status.OK]
    rivals = [way for way in right if way is not ours]
    meter = InterferenceMeter()
    seconds = race(right, rivals, schedule, partial(HOST.lap, _nothing))
    first, *others = (replace(outcome, seconds=seconds.get(way)) for outcome, way in entries)
    return Steady(first, (*others, *refusals), error, meter.cores())


def relative_error(results: Sequence[Any], expected: Sequence[Any]) -> float:
    """The largest difference in any output, as a share of that output's largest value."""
    errors = [0.0]
    for result, reference in zip(results, expected, strict=True):
        got, want = (np.asarray(array, np.float64).ravel() for array in (result, reference))
        if got.size != want.size:
            return np.inf
        differs = (got != want) & ~(np.isnan(got) & np.isnan(want))
        if differs.any():
            largest = np.abs(want[np.isfinite(want)]).max(initial=0)
            with np.errstate(all="ignore"):
                errors.append(np.abs(got - want)[differs].max() / largest)
    return float(np.nan_to_num(np.max(errors), nan=np.inf, posinf=np.inf))


def _reference(task: ModelTask) -> Any:
    if not OnnxRuntime.missing_modules():
        with suppress(Exception):  # the report says that nothing was checked
            return OnnxRuntime(lw.get_threads()).load_model(task, fixed=False).result(_nothing)
    return None


def _error(way: Way, expected: Any) -> float | None:
    results: Any = way.result(_nothing)
    return None if expected is None else relative_error(results, expected)


def _verdict(library: str, way: str, error: float | None) -> Outcome:
    if error is None or error <= TOLERANCE:
        return Outcome(library, way, Status.OK)
    problem = f"differs from ONNX Runtime by {error:.1e} of the largest output"
    return Outcome(library, way, Status.WRONG, problem=problem)


def _nothing() -> None:
    """A model's run is over when it returns."""
