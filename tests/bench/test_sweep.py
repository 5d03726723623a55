from collections import Counter

import pytest

from lanewise.bench import Band, Fixture, Schedule, measure
from lanewise.bench.peers import PEERS, start_peers
from lanewise.bench.results import Status
from lanewise.bench.sweep import Suite, built_in_rows, jittered, select

ROWS = select(built_in_rows(), suite=Suite.CORE)
OPERATORS = ("multiply", "reduce", "l2_normalize", "batch_norm", "fuse_batch_norm")
ONCE = Schedule(rounds=1, warm_up_seconds=0, batch_seconds=0)


def test_every_operator_has_rows_in_every_band() -> None:
    counts = Counter((row.operator, row.band) for row in ROWS)
    for operator in OPERATORS:
        assert min(counts[operator, band] for band in (Band.SMALL, Band.MEDIUM, Band.LARGE)) >= 10
    assert not select(ROWS, bands=[Band.OTHER])
    assert {row.operator for row in select(ROWS, bands=[Band.TINY])} == {"overhead"}


def test_names_are_unique() -> None:
    names = [row.name for row in built_in_rows()]
    assert len(set(names)) == len(names)


def test_a_filter_needs_all_its_words_and_any_filter_will_do() -> None:
    assert {row.operator for row in select(ROWS, ["batch_norm"])} == {"batch_norm"}
    chosen = select(ROWS, ["multiply float16", "reduce argmax"], [Band.SMALL])
    assert [row.name for row in chosen] == [
        "multiply 4096 float16",
        "reduce 2x1000 float32 op=argmax axis=-1",
    ]


def test_jitter_is_repeatable_and_changes_the_shape_but_not_the_band() -> None:
    for row in select(ROWS, OPERATORS):
        moved = jittered(row, seed=1)
        assert moved == jittered(row, seed=1)
        assert moved.shape != row.shape
        assert moved.band == row.band


@pytest.mark.parametrize("row", select(ROWS, bands=[Band.TINY, Band.SMALL]), ids=lambda r: r.name)
def test_lanewise_and_numpy_match_the_reference(row: Fixture) -> None:
    result = measure(jittered(row, seed=2), start_peers(["numpy"], threads=1), ONCE)
    assert not result.problems
    assert {outcome.status for outcome in result.peers} == {Status.OK}


@pytest.mark.torch
@pytest.mark.parametrize("peer", ["pytorch", "onnxruntime", "openvino", "opencv"])
@pytest.mark.parametrize("operator", OPERATORS)
def test_each_installed_peer_computes_each_operator(peer: str, operator: str) -> None:
    if missing := PEERS[peer].missing_modules():
        pytest.skip(f"needs {missing}")
    row = select(ROWS, [operator], [Band.SMALL])[0]
    assert measure(row, start_peers([peer], threads=1), ONCE).best_peer
