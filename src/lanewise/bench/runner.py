"""Measuring one row: check every contender's answer, then time those that were right."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

import lanewise as lw
from lanewise.bench.calls import Way
from lanewise.bench.expected import mismatch
from lanewise.bench.fixture import Fixture
from lanewise.bench.interference import InterferenceMeter
from lanewise.bench.invocation import Invocation
from lanewise.bench.peers import Peer
from lanewise.bench.results import Arithmetic, Bandwidth, Outcome, RowResult, Status, failure
from lanewise.bench.timing import Schedule, race, wait_for_idle_threads
from lanewise.bench.venue import HOST, Venue

_OURS = "Lanewise"


def measure(
    row: Fixture, peers: Sequence[Peer], schedule: Schedule, venue: Venue = HOST
) -> RowResult:
    """Time Lanewise, the peers and a bandwidth or FMA probe on one row, in the same rounds."""
    with _set_up(row, peers) as fixture:
        invocation = venue.load(fixture.run())
        judge = _Judge(fixture, invocation)
        configured = judge.admit(_OURS, "configured", invocation.configured)
        called = judge.admit(_OURS, "called", invocation.called)
        others = [entry for peer in peers for entry in judge.admit_peer(peer)]

        ours = [entry.way for entry in (configured, called) if entry.way]
        rivals = [entry.way for entry in others if entry.way]
        lap = partial(venue.lap, fixture.sync)
        bandwidth = arithmetic = None
        if row.flops and venue is HOST:
            peaks: list[float] = []
            meter = InterferenceMeter()
            seconds = race(
                [*ours, *rivals], rivals, schedule, lap, lambda: peaks.append(_peak(row))
            )
            arithmetic = Arithmetic(row.flops, max(peaks))
        else:
            with venue.stream(invocation) as stream:
                meter = InterferenceMeter()
                seconds = race([*stream.ways, *ours, *rivals], rivals, schedule, lap)
            speed = stream.bytes_moved / min(seconds[way] for way in stream.ways)
            bandwidth = Bandwidth(stream.name, speed)
        interference = meter.cores()

    return RowResult(
        name=row.name,
        operator=row.operator,
        band=row.band,
        footprint=invocation.footprint,
        configured=configured.timed(seconds),
        called=called.timed(seconds),
        peers=tuple(entry.timed(seconds) for entry in others),
        bandwidth=bandwidth,
        arithmetic=arithmetic,
        headings=row.headings,
        interference=interference,
    )


def _peak(row: Fixture) -> float:
    wait_for_idle_threads()
    return lw.peak_flops("float64" if row.dtype == "float64" else "float32")


@contextmanager
def _set_up(row: Fixture, peers: Sequence[Peer]) -> Iterator[Fixture]:
    fixture = dataclasses.replace(row)  # a copy, so that its tensors do not outlive the row
    fixture.setup()
    with ExitStack() as stack:
        stack.callback(fixture.teardown)
        for peer in peers:
            stack.enter_context(peer.mode())
        yield fixture


@dataclass(frozen=True)
class _Entry:
    """A checked contender. It has a way to time only if its answer was right."""

    outcome: Outcome
    way: Way | None = None

    def timed(self, seconds: Mapping[Way, float]) -> Outcome:
        if self.way is None:
            return self.outcome
        return dataclasses.replace(self.outcome, seconds=seconds[self.way])


class _Judge:
    """Runs each contender once and compares its answer with the reference."""

    def __init__(self, fixture: Fixture, invocation: Invocation) -> None:
        self._fixture = fixture
        self._invocation = invocation
        self._expected = fixture.reference()

    def admit_peer(self, peer: Peer) -> list[_Entry]:
        entries = []
        try:
            for offer in peer.offers(self._fixture):
                entries.append(self.admit(peer.title, offer.name, offer.build))
        except Exception as error:
            entries.append(_Entry(failure(peer.title, "", error)))
        return entries or [_Entry(Outcome(peer.title, "", Status.MISSING))]

    def admit(self, library: str, name: str, build: Callable[[], Way]) -> _Entry:
        # The results' buffers are shared, and still hold the last contender's right answer.
        self._invocation.fill_results(113)
        try:
            way = build()
            problem = mismatch(way.result(self._fixture.sync), self._expected)
        except Exception as error:  # each library refuses with errors of its own
            return _Entry(failure(library, name, error))
        if problem:
            return _Entry(Outcome(library, name, Status.WRONG, problem=problem))
        return _Entry(Outcome(library, name, Status.OK), way)
