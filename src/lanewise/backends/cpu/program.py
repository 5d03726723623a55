"""Lays out steps as a program for the native launcher, and starts one."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.backends.cpu.linker import Step, most_private_bytes
from lanewise.backends.cpu.native import launcher, pool
from lanewise.backends.cpu.native.launcher import FIRST_TENSOR_SLOT, NULL_SLOT, Program, Scratch
from lanewise.backends.cpu.native.memory import address_of, words
from lanewise.lang.records import WORD
from lanewise.tensor.intake import Array

# Giving up the GIL is cheap, but winning it back from another thread can take milliseconds.
_RELEASE_GIL_NANOSECONDS = 2_000


def program_for(
    steps: Sequence[Step],
    scratch_bytes: int,
    scratch: Scratch,
    most_threads: int | None,
    aligned_like: int = NULL_SLOT,
) -> Array:
    """A `Program`, and its steps after it."""
    times, private_bytes = [step.nanoseconds for step in steps], most_private_bytes(steps)
    is_long = max(times, default=0) >= 2 * pool.NANOSECONDS_PER_THREAD
    dispatch, pool_address = pool.dispatcher() if is_long and most_threads != 1 else (0, 0)
    header = Program.pack(
        step_count=len(steps),
        workspace=scratch_bytes + private_bytes,
        private_bytes=private_bytes,
        scratch=scratch.address,
        aligned_like=aligned_like,
        releases_gil=sum(times) >= _RELEASE_GIL_NANOSECONDS,
        dispatch=dispatch,
        pool=pool_address,
        most_threads=most_threads or pool.MOST_THREADS,
    )
    program = words(header + [word for step in steps for word in step])
    program[Program.steps.offset // WORD] = address_of(program) + Program.size
    return program


def launch(program: Array, addresses: Sequence[int]) -> None:
    slots = words([0] * FIRST_TENSOR_SLOT + [*addresses])
    launcher.launcher()(address_of(program), address_of(slots))


def reserve_workspace(size: int, scratch: Scratch) -> None:
    """A program of no steps borrows its block, and leaves it for the first real run."""
    launch(program_for([], size, scratch, 1), [])
