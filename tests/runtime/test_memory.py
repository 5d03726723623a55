"""What an operator allocates, keeps and lets go."""

import gc
import sys
import tracemalloc
import weakref

import numpy as np
import pytest

import lanewise as lw
from tests.support.calls import bits, blank_like, core_operators, every_operator, make_call


def peak_allocation(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@every_operator
def test_run_neither_compiles_nor_allocates(rng, name):
    call = make_call(name, rng, shape=(300, 701))
    op = call.configure()
    configured = lw.system_info()
    out = blank_like(op.run(**call.tensors))
    first, second = (peak_allocation(lambda: op.run(**call.tensors, out=out)) for _ in range(2))
    # Python objects only: the first run notes how the call is spelled, and each unpacks keywords.
    assert first < 32 * 1024
    assert second < 1024
    assert lw.system_info().kernels_in_memory == configured.kernels_in_memory
    assert lw.system_info().kernels_compiled == configured.kernels_compiled


@every_operator
def test_no_temporary_the_size_of_an_input(rng, name):
    call = make_call(name, rng, shape=(2000, 1001))
    out = blank_like(call())
    call(out=out)
    assert peak_allocation(lambda: call(out=out)) + call.configure().workspace < 2000 * 1001 / 4


@pytest.mark.parametrize(
    "view",
    [
        pytest.param(lambda x: x, id="in place"),
        pytest.param(lambda x: x.T, id="transposed"),
        pytest.param(lambda x: x[::-1, ::2], id="sliced"),
        pytest.param(lambda x: x.view(np.uint8).ravel()[1:-3].view(np.float32), id="unaligned"),
    ],
)
def test_strided_and_in_place_calls_copy_nothing(view):
    x = view(np.zeros((2000, 1001), np.float32))

    def calls():
        lw.multiply(x, x, out=x)
        lw.l2_normalize(x, axis=0, out=x)
        lw.reduce(x, "argmax")

    calls()
    assert peak_allocation(calls) < x.nbytes / 8


@core_operators
def test_reference_counts_are_steady(rng, name):
    call = make_call(name, rng)
    op, out = call.configure(), call()
    watched = [*call.tensors.values(), out, np.dtype(np.float32)]

    def counts_after(repeats):
        for _ in range(repeats):
            call(), call(out=out), op.run(**call.tensors), op.run(**call.tensors, out=out)
            with pytest.raises(lw.ConfigurationError):
                op.run(**call.tensors, out="junk")
        gc.collect()
        return [sys.getrefcount(each) for each in watched], sys.getallocatedblocks()

    (references, blocks), (references_later, blocks_later) = counts_after(5), counts_after(500)
    assert references_later == references
    assert blocks_later - blocks < 250


@core_operators
def test_nothing_holds_on_to_the_callers_tensors(rng, name):
    call = make_call(name, rng)
    op = call.configure()
    results = [call(), call(), op.run(**call.tensors)]
    call(out=results[0])
    arrays = [*call.tensors.values(), *(y[0] if name == "fuse_batch_norm" else y for y in results)]
    references = [weakref.ref(array) for array in arrays]
    del call, results, arrays
    assert [reference() for reference in references] == [None] * len(references)


@pytest.mark.parametrize("length", [10, 100_000, 3_000_000])
def test_results_are_never_overwritten(length):
    x = np.ones(length, np.float32)
    # Only a view of each result survives, which must be enough to keep its memory.
    views = [lw.multiply(x, float(index))[1::2] for index in range(6)]
    lw.release_memory()
    for _ in range(3):
        lw.multiply(x, -1.0)
    assert [(view.min(), view.max()) for view in views] == [(index, index) for index in range(6)]


def test_large_results_are_ordinary_arrays():
    x = np.ones((1500, 2000), np.float32)
    for _ in range(3):
        y = lw.add(x, x)
        assert type(y) is np.ndarray
        assert y.flags.writeable & y.flags.aligned & y.flags.c_contiguous
        assert (y == 2).all()
        y[...] = 0


def test_operators_with_one_manager_share_scratch(rng):
    memory = lw.MemoryManager()
    assert memory.peak_bytes == 0
    calls = [make_call("reduce", rng, (50_000, columns)) for columns in (20, 40, 30)]
    ops = [call.configure(memory=memory) for call in calls]
    for call, op in list(zip(calls, ops, strict=True)) * 2:
        assert bits(op.run(**call.tensors)) == bits(call())
    needs = [op.workspace for op in ops]
    assert 0 < max(needs) <= memory.peak_bytes < sum(needs)
