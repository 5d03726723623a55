"""Compiles an operator's patterns into a program that the native launcher runs."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.backends.cpu.linker import Linker, Step, most_private_bytes
from lanewise.backends.cpu.native import launcher, pool
from lanewise.backends.cpu.native.launcher import FIRST_TENSOR_SLOT, Program, Scratch
from lanewise.backends.cpu.native.memory import address_of, words
from lanewise.backends.cpu.schedules.launch import Blocks, Launch, Scheduled
from lanewise.backends.cpu.schedules.patterns import multiplies, schedule
from lanewise.backends.cpu.targets import host_target
from lanewise.patterns.elements import Buffer, Role
from lanewise.patterns.work import Map, Pattern, Pointwise, Rows
from lanewise.tensor.intake import Array

# Giving up the GIL is cheap, but winning it back from another thread can take milliseconds.
_RELEASE_GIL_NANOSECONDS = 2_000


class Executable:
    """`buffers` are the operands and results, in the order in which `run` takes them."""

    def __init__(
        self,
        patterns: Sequence[Pattern],
        buffers: Sequence[Buffer],
        scratch: Scratch,
        most_threads: int | None,
    ) -> None:
        self._scratch, self._most_threads = scratch, most_threads
        threads = min(pool.get_threads(), most_threads or pool.MOST_THREADS)
        preparations, works, flushes = [], [], []
        for pattern in patterns:
            for work in schedule(pattern, threads):
                if _prepares(work):
                    preparations.append(work)
                else:
                    works.append(work)
                    flushes.append(host_target().flush_bits if multiplies(pattern) else 0)
        if preparations:
            preparing = Linker(preparations)
            _launch(self._program(preparing, preparing.steps, launcher.NULL_SLOT), [])
        self._linker = Linker(works, buffers)
        steps = [s._replace(flush_bits=f) for s, f in zip(self._linker.steps, flushes, strict=True)]
        self.workspace = self._linker.scratch_bytes + most_private_bytes(steps)
        self.address = self._program(self._linker, steps, self._aligned_like(patterns))

    def run(self, arrays: Sequence[Array]) -> None:
        """Run on arrays that the caller has checked against what this was compiled for."""
        _launch(self.address, arrays)

    def reserve_workspace(self) -> None:
        """A program of no steps borrows its block, and leaves it for the first real run."""
        idle = words(Program.pack(workspace=self.workspace, scratch=self._scratch.address))
        _launch(address_of(idle), [])

    def _program(self, linker: Linker, steps: Sequence[Step], aligned_like: int) -> int:
        times, private_bytes = [step.nanoseconds for step in steps], most_private_bytes(steps)
        is_long = max(times, default=0) >= 2 * pool.NANOSECONDS_PER_THREAD
        dispatch, pool_address = (
            pool.dispatcher() if is_long and self._most_threads != 1 else (0, 0)
        )
        program = Program.pack(
            steps=linker.step_table(steps),
            step_count=len(steps),
            workspace=linker.scratch_bytes + private_bytes,
            private_bytes=private_bytes,
            scratch=self._scratch.address,
            aligned_like=aligned_like,
            releases_gil=sum(times) >= _RELEASE_GIL_NANOSECONDS,
            dispatch=dispatch,
            pool=pool_address,
            most_threads=self._most_threads or pool.MOST_THREADS,
        )
        return linker.table([program])

    def _aligned_like(self, patterns: Sequence[Pattern]) -> int:
        """A map aligns itself to its result, and so to any scratch that is aligned alike."""
        if all(isinstance(pattern, Pointwise) for pattern in patterns):
            for pattern in reversed(patterns):
                buffer = pattern.stores[0].target.buffer
                if isinstance(pattern, Map | Rows) and buffer.role is Role.RESULT:
                    return self._linker.locate(buffer).slot
        return launcher.NULL_SLOT


def _prepares(work: Scheduled) -> bool:
    if isinstance(work, Blocks):
        return False
    target = work.nest.stores[0].target if isinstance(work, Launch) else work.tensors[0]
    return target.buffer.role is Role.PREPARED


def _launch(program: int, arrays: Sequence[Array]) -> None:
    slots = words([0] * FIRST_TENSOR_SLOT + [address_of(array) for array in arrays])
    launcher.launcher()(program, address_of(slots))
