"""The peers of a CUDA device, with the CPU standing in for it."""

import importlib.util

import pytest

import lanewise as lw
from lanewise.bench import Band, Fixture, Schedule, measure
from lanewise.bench.peers import start_peers
from lanewise.bench.peers.pytorch_device import Compiled, Eager
from lanewise.bench.results import Status
from lanewise.bench.sweep import built_in_rows, select

pytestmark = [
    pytest.mark.torch,
    pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch"),
]

ROWS = [
    row for row in select(built_in_rows(), bands=[Band.TINY, Band.SMALL]) if row.runs_on_devices
]
ONCE = Schedule(rounds=1, warm_up_seconds=0, batch_seconds=0)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_every_eager_way_matches_the_reference(row: Fixture) -> None:
    result = measure(row, [Eager(threads=1, device="cpu")], ONCE)
    assert {outcome.status for outcome in result.peers} == {Status.OK}, result.peers


@pytest.mark.parametrize("words", ["l2_normalize", "batch_norm NHWC relu"])
def test_rows_that_share_a_formula_are_each_compiled(words: str) -> None:
    import torch

    with torch._dynamo.config.patch(recompile_limit=1):
        for row in select(ROWS, [words])[:2]:
            (outcome,) = measure(row, [Compiled(threads=1, device="cpu")], ONCE).peers
            assert outcome.status is Status.OK, outcome.problem


@pytest.mark.parametrize("available", [False, True])
def test_the_peers_run_only_if_pytorch_has_cuda(
    available: bool, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr("torch.cuda.is_available", lambda: available)
    titles = [peer.title for peer in start_peers(None, 1, "cuda:0")]
    assert titles == (["PyTorch eager", "torch.compile"] if available else [])


def test_asking_for_a_pytorch_without_cuda_is_an_error(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(lw.ConfigurationError, match="can use CUDA"):
        start_peers(["compile"], 1, "cuda:0")
