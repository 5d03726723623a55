"""Places buffers in one block of memory, where those that are never needed together may overlap."""

from __future__ import annotations

from collections.abc import Iterable

from lanewise.backends.planning.nest import round_up
from lanewise.patterns.elements import Buffer


def plan_arena(uses: Iterable[Iterable[Buffer]], alignment: int) -> tuple[dict[Buffer, int], int]:
    """Given the buffers that each step uses: their offsets, and the size of the block."""
    lives: dict[Buffer, tuple[int, int]] = {}
    for step, buffers in enumerate(uses):
        for buffer in buffers:
            lives[buffer] = lives[buffer][0] if buffer in lives else step, step

    places: dict[Buffer, tuple[int, int]] = {}
    # The largest go first, each into the lowest gap that is free for all of its life.
    for buffer in sorted(lives, key=lambda buffer: -buffer.nbytes):
        (first, last), size, start = lives[buffer], round_up(buffer.nbytes, alignment), 0
        taken = [
            place for b, place in places.items() if lives[b][0] <= last and first <= lives[b][1]
        ]
        for low, high in sorted(taken):
            if start + size <= low:
                break
            start = max(start, high)
        places[buffer] = start, start + size
    size = max((stop for _, stop in places.values()), default=0)
    return {buffer: start for buffer, (start, _) in places.items()}, size
