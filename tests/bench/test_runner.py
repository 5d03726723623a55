import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pytest

import lanewise as lw
from lanewise.bench import Call, Expected, Fixture, Invocation, Schedule, Way, expect, measure
from lanewise.bench.bandwidth import Probe
from lanewise.bench.peers import start_peers
from lanewise.bench.results import RowResult, Status

ONCE = Schedule(rounds=1, warm_up_seconds=0, batch_seconds=0)


@dataclass(kw_only=True)
class Square(Fixture):
    operator = "square"

    events: list[str] = field(default_factory=list)

    def setup(self) -> None:
        self.events.append("setup")
        self.x = self.random(self.shape)
        self.out = np.empty_like(self.x)

    def run(self) -> Invocation:
        return Invocation(lw.multiply, (self.x, self.x), self.out)

    def reference(self) -> list[Expected]:
        return [expect(np.square, self.x, like=self.out)]

    def sync(self) -> None:
        self.events.append("sync")

    def teardown(self) -> None:
        self.events.append("teardown")


def run(row: Fixture) -> RowResult:
    return measure(row, start_peers(["numpy"], threads=1), ONCE)


def test_setup_sync_and_teardown_come_in_order() -> None:
    row = Square(shape=(100,))
    result = run(row)
    first, *between, last = row.events
    assert (first, set(between), last) == ("setup", {"sync"}, "teardown")
    assert not hasattr(row, "x")
    assert result.footprint == 1200
    assert result.bandwidth_share


def test_a_constant_is_kept_by_configure_and_passed_to_the_call() -> None:
    class Kept(Square):
        def run(self) -> Invocation:
            return Invocation(lw.multiply, (self.x,), self.out, constants={"b": self.x})

    result = run(Kept(shape=(100,)))
    assert not result.problems
    assert result.footprint == 1200


def test_a_row_with_flops_has_the_best_peak_and_no_probe(monkeypatch: pytest.MonkeyPatch) -> None:
    class Counted(Square):
        flops = 100

    peaks = iter([1e9, 3e9, 2e9])
    monkeypatch.setattr(lw, "peak_flops", lambda dtype: next(peaks), raising=False)
    result = measure(Counted(shape=(100,)), [], dataclasses.replace(ONCE, rounds=3))
    assert result.bandwidth_share is None
    assert result.configured.seconds
    assert result.peak_share == pytest.approx(100 / result.configured.seconds / 3e9)


def test_teardown_follows_an_error() -> None:
    class Broken(Square):
        def reference(self) -> list[Expected]:
            raise RuntimeError

    row = Broken(shape=(100,))
    with pytest.raises(RuntimeError):
        run(row)
    assert row.events == ["setup", "teardown"]


def test_a_peer_without_the_operation_gives_no_ratio() -> None:
    result = run(Square(shape=(100,)))
    assert result.best_of("NumPy").status is Status.MISSING
    assert result.configured_ratio is None


def test_only_right_answers_are_timed() -> None:
    class Careless(Square):
        def numpy(self) -> Iterator[Way]:
            yield Way(Call(np.asarray, self.out), name="keeps the last contender's answer")
            yield Way(Call(np.square, "text"))
            yield Way(Call(np.square, self.x, self.out), name="right")

    result = run(Careless(shape=(100,)))
    assert [outcome.status for outcome in result.peers] == [Status.WRONG, Status.FAILED, Status.OK]
    assert [outcome.seconds is not None for outcome in result.peers] == [False, False, True]
    assert result.best_peer
    assert result.best_peer.way == "right"


@pytest.mark.parametrize(
    ("read", "written", "probe"), [(1000, 4, "read"), (1010, 1000, "copy"), (2000, 1000, "add")]
)
def test_the_probe_has_the_nearest_mix(read: int, written: int, probe: str) -> None:
    assert Probe.nearest(read, written).name == probe


def test_a_split_probe_covers_its_streams() -> None:
    covered: list[int] = []
    probe = dataclasses.replace(Probe.nearest(1, 0), numpy=lambda x: covered.append(x.size))
    with probe.ways(footprint=4_000_004, threads=3) as (_, numpy):
        numpy.repeat(1)
    assert (len(covered), sum(covered)) == (3, 1_000_001)
