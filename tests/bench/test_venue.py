import dataclasses

import numpy as np
import pytest

import lanewise as lw
from lanewise.bench import Band, Invocation, Schedule, measure
from lanewise.bench.invocation import fetched
from lanewise.bench.sweep import built_in_rows, select
from lanewise.bench.venue import HOST, Venue, find_venue

ONCE = Schedule(rounds=1, warm_up_seconds=0, batch_seconds=0)


@pytest.fixture
def venue() -> Venue:
    try:
        return find_venue("opencl")
    except lw.DeviceError as error:
        pytest.skip(f"needs an OpenCL device: {error}")


def test_the_cpu_is_the_host() -> None:
    assert find_venue("cpu") is HOST


@pytest.mark.parametrize(
    "words",
    [
        "multiply other=scalar",
        "multiply uint8 quantized",
        "reduce 2048 op=sum",
        "l2_normalize",
        "batch_norm relu",
        "fuse_batch_norm bias",
    ],
)
def test_a_row_is_checked_and_timed_beside_a_copy(venue: Venue, words: str) -> None:
    row = select(built_in_rows(), [words], [Band.SMALL])[0]
    result = measure(row, [], ONCE, venue)
    assert not result.problems
    assert result.bandwidth.probe == "device copy"
    assert result.bandwidth_share
    assert result.footprint >= row.tensor_bytes


def test_only_tensors_move_and_each_moves_once(venue: Venue) -> None:
    x = np.ones(8, np.float32)
    moved = venue.load(Invocation(lw.multiply, (x, 2.0), x))
    assert isinstance(moved.out, lw.DeviceArray)
    assert moved.operands[0] is moved.out
    assert moved.operands[1] == 2.0


def test_results_are_overwritten_on_the_device(venue: Venue) -> None:
    moved = venue.load(Invocation(lw.multiply, (), np.zeros((3, 5), np.int16).T))
    moved.fill_results(113)
    assert fetched(moved.out).tolist() == [[113] * 3] * 5


def test_the_copy_moves_as_much_as_the_row(venue: Venue) -> None:
    x = np.ones(1024, np.float32)
    unary = Invocation(lw.l2_normalize, (x,), x)
    for invocation in (unary, dataclasses.replace(unary, operands=(x, x))):
        with venue.stream(invocation) as stream:
            assert stream.bytes_moved == invocation.footprint
