"""Patterns compiled apart from any memory: every tensor, packed ones too, arrives in a slot."""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Sequence

from lanewise.backends.cpu.linker import Linker
from lanewise.backends.cpu.native.launcher import Scratch
from lanewise.backends.cpu.native.memory import address_of, aligned_bytes
from lanewise.backends.cpu.program import launch, program_for
from lanewise.backends.cpu.schedules.launch import Blocks, Launch, Scheduled, buffers_of
from lanewise.backends.cpu.schedules.patterns import multiplies, schedule
from lanewise.backends.cpu.targets import host_target
from lanewise.patterns.elements import Buffer, Role
from lanewise.patterns.work import Pattern


def scheduled(
    patterns: Sequence[Pattern], threads: int
) -> tuple[list[Scheduled], list[Scheduled], list[int]]:
    """What is done once, what each run does, and the float mode's flush bits for each of those."""
    preparations, works, flushes = [], [], []
    for pattern in patterns:
        for work in schedule(pattern, threads):
            if _prepares(work):
                preparations.append(work)
            else:
                works.append(work)
                flushes.append(host_target().flush_bits if multiplies(pattern) else 0)
    return preparations, works, flushes


class Procedure:
    """Its slots are for `buffers`, and then for what is `packed` from the constants among them."""

    def __init__(
        self, patterns: Sequence[Pattern], buffers: Sequence[Buffer], threads: int
    ) -> None:
        preparations, works, flushes = scheduled(patterns, threads)
        used = dict.fromkeys(buffer for work in preparations for buffer in buffers_of(work))
        self.packed = [buffer for buffer in used if buffer.role is Role.PREPARED]
        self.constant_places = [place for place, buffer in enumerate(buffers) if buffer in used]
        constants = [buffers[place] for place in self.constant_places]
        self.preparing = Linker(preparations, [*constants, *self.packed])
        self._linker = Linker(works, [*buffers, *self.packed])
        self.steps = [
            s._replace(flush_bits=f) for s, f in zip(self._linker.steps, flushes, strict=True)
        ]
        self.scratch_bytes = self._linker.scratch_bytes


class _Packing:
    def __init__(
        self, procedure: Procedure, constants: Sequence[int], most_threads: int | None
    ) -> None:
        self.arrays = [aligned_bytes(buffer.nbytes) for buffer in procedure.packed]
        self.addresses = list(map(address_of, self.arrays))
        # Holding the kernels keeps other code from their addresses, which are part of the key.
        linker = self._linker = procedure.preparing
        scratch = Scratch()
        program = program_for(linker.steps, linker.scratch_bytes, scratch, most_threads)
        launch(program, [*constants, *self.addresses])


class Packings:
    """Packed constants, shared by all the procedures that would pack them alike."""

    def __init__(self) -> None:
        self._held = weakref.WeakValueDictionary[Hashable, _Packing]()

    def of(
        self, procedure: Procedure, constants: Sequence[int], most_threads: int | None
    ) -> _Packing:
        """For the constants at these addresses. It lasts for as long as any caller holds it."""
        key = procedure.preparing.signature, *constants
        packing = self._held.get(key) or _Packing(procedure, constants, most_threads)
        self._held[key] = packing
        return packing


def _prepares(work: Scheduled) -> bool:
    if isinstance(work, Blocks):
        return False
    target = work.nest.stores[0].target if isinstance(work, Launch) else work.tensors[0]
    return target.buffer.role is Role.PREPARED
