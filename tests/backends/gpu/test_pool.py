"""The pool of device memory, over an allocator that only counts."""

import pytest

from lanewise.backends.gpu import pool


class Allocator:
    def __init__(self, capacity=2**40):
        self.sizes, self._capacity = {}, capacity

    def allocate(self, size):
        if sum(self.sizes.values()) + size > self._capacity:
            raise MemoryError
        handle = object()
        self.sizes[handle] = size
        return handle

    def free(self, handle):
        del self.sizes[handle]


def test_a_block_is_reused_only_once_it_is_dropped():
    blocks = pool.Pool(Allocator())
    first, second = blocks.take(1000), blocks.take(1000)
    handle = first.handle
    assert handle is not second.handle
    del first
    assert blocks.take(1000).handle is handle


@pytest.mark.parametrize("size", [0, 1, 257, 4097, 10**6, 2**31 + 8])
def test_a_block_is_large_enough_and_wastes_little(size):
    allocator = Allocator()
    block = pool.Pool(allocator).take(size)
    assert max(size, 1) <= allocator.sizes[block.handle] <= size * 9 / 8 + 256


def test_idle_memory_is_bounded_and_can_be_released():
    allocator = Allocator()
    blocks = pool.Pool(allocator)
    for megabytes in range(1, 500):
        blocks.take(megabytes * 2**20)
    kept = blocks.take(256)
    assert sum(allocator.sizes.values()) <= 2**30 + 256
    blocks.release()
    assert list(allocator.sizes) == [kept.handle]


def test_idle_memory_makes_room_on_a_full_device():
    allocator = Allocator(capacity=2**20)
    blocks = pool.Pool(allocator)
    blocks.take(2**19)
    whole = blocks.take(2**20)
    assert (list(allocator.sizes), blocks.peak_bytes) == ([whole.handle], 2**20)
    with pytest.raises(MemoryError):
        blocks.take(1)


def test_a_pool_frees_everything_once_it_and_its_blocks_are_gone():
    allocator = Allocator()
    block = pool.Pool(allocator).take(1000)
    assert list(allocator.sizes) == [block.handle]
    del block
    assert allocator.sizes == {}


def test_dropping_many_blocks_at_once_keeps_no_more_than_the_bound():
    allocator = Allocator()
    blocks = pool.Pool(allocator)
    held = [blocks.take(2**28) for _ in range(12)]
    held.clear()
    assert sum(allocator.sizes.values()) == 2**30


def test_another_pools_idle_memory_makes_room_too():
    allocator = Allocator(capacity=2**20)
    scratch, results = pool.Pool(allocator), pool.Pool(allocator)
    scratch.take(2**19)
    whole = results.take(2**20)
    assert list(allocator.sizes) == [whole.handle]
