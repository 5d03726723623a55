"""Placing scratch buffers in one block."""

from lanewise.backends.planning.arena import plan_arena
from lanewise.patterns.elements import Buffer, Role


def test_a_long_program_is_not_planned_pair_by_pair():
    """A transposed convolution has several steps for each of up to 4096 places in a stride."""
    buffers = [Buffer(Role.SCRATCH, 64) for _ in range(50_000)]
    offsets, size = plan_arena([buffers[n : n + 2] for n in range(len(buffers))], 64)
    assert size == 128
    assert [offsets[buffer] for buffer in buffers] == [0, 64] * 25_000
