"""Compiles an operator's patterns into a program that the native launcher runs."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.backends.cpu.codegen.jit import JIT
from lanewise.backends.cpu.codegen.llvm import Library
from lanewise.backends.cpu.host import CACHE_LINE
from lanewise.backends.cpu.native import launcher, pool
from lanewise.backends.cpu.native.launcher import FIRST_TENSOR_SLOT, Program, Scratch
from lanewise.backends.cpu.native.memory import address_of, words
from lanewise.backends.cpu.schedules.choose import schedule
from lanewise.backends.cpu.schedules.cursor import Kernel, Stores
from lanewise.backends.cpu.schedules.grid import Location, pack
from lanewise.backends.cpu.schedules.launch import Launch
from lanewise.backends.cpu.targets import host_target
from lanewise.backends.planning.nest import ceil_div
from lanewise.backends.planning.streams import Access, Streams
from lanewise.lang.statements import Function, Primitive
from lanewise.lang.traverse import fingerprint
from lanewise.patterns.elements import Buffer, Role, roots
from lanewise.patterns.work import Map, Pattern
from lanewise.tensor.intake import Array

# Giving up the GIL is cheap, but winning it back from another thread can take milliseconds.
_RELEASE_GIL_NANOSECONDS = 2_000
# Rough rates of one core working in cache. They only decide how many threads to use.
_BYTES_PER_NANOSECOND = 100
_OPERATIONS_PER_NANOSECOND = 8


class Executable:
    """`buffers` are the operands and results, in the order in which `run` takes them."""

    def __init__(
        self,
        patterns: Sequence[Pattern],
        buffers: Sequence[Buffer],
        scratch: Scratch,
        most_threads: int | None,
    ) -> None:
        self.workspace = 0
        self._scratch = scratch
        self._owned: list[Array | Library] = []  # Whatever the program points into.
        locations = {
            buffer: Location(slot) for slot, buffer in enumerate(buffers, FIRST_TENSOR_SLOT)
        }
        launches = [launch for pattern in patterns for launch in schedule(pattern)]

        steps, times, aligned_like = [], [], launcher.NULL_SLOT
        for launch in launches:
            nest = launch.nest
            streams = Streams(
                nest, launch.grid.columns, launch.grid.rows if launch.groups_rows else None
            )
            for first in streams.firsts:
                if first.buffer not in locations:
                    locations[first.buffer] = self._locate(first.buffer)
            # A map aligns itself to its result, and so to any scratch that is aligned alike.
            if isinstance(nest.pattern, Map) and nest.leading.buffer.role is Role.RESULT:
                aligned_like = locations[nest.leading.buffer].slot
            library = _kernel(launch, streams)
            self._owned.append(library)
            arguments = pack(
                launch.grid, streams, nest.parameters, locations, launch.segment_strides
            )
            times.append(_nanoseconds(launch, streams))
            steps += pool.Step.pack(
                kernel=library["kernel"],
                arguments=self._own(words(arguments)),
                tasks=launch.grid.tasks,
                nanoseconds=times[-1],
            )

        threaded = most_threads != 1 and max(times, default=0) >= 2 * pool.NANOSECONDS_PER_THREAD
        dispatch, pool_address = pool.dispatcher() if threaded else (0, 0)
        program = Program.pack(
            steps=self._own(words(steps)),
            step_count=len(launches),
            workspace=self.workspace,
            scratch=scratch.address,
            aligned_like=aligned_like,
            releases_gil=sum(times) >= _RELEASE_GIL_NANOSECONDS,
            dispatch=dispatch,
            pool=pool_address,
            most_threads=most_threads or pool.MOST_THREADS,
        )
        self.address = self._own(words(program))

    def run(self, arrays: Sequence[Array]) -> None:
        """Run on arrays that the caller has checked against what this was compiled for."""
        _launch(self.address, arrays)

    def reserve_workspace(self) -> None:
        """A program of no steps borrows its block, and leaves it for the first real run."""
        idle = words(Program.pack(workspace=self.workspace, scratch=self._scratch.address))
        _launch(address_of(idle), [])

    def _locate(self, buffer: Buffer) -> Location:
        if buffer.role is Role.SCRATCH:
            offset = self.workspace
            self.workspace += ceil_div(buffer.nbytes, CACHE_LINE) * CACHE_LINE
            return Location(launcher.SCRATCH_SLOT, offset)
        address = 0 if buffer.contents is None else self._own(buffer.contents)
        return Location(launcher.NULL_SLOT, address)

    def _own(self, array: Array) -> int:
        self._owned.append(array)
        return address_of(array)


def _launch(program: int, arrays: Sequence[Array]) -> None:
    slots = words([0] * FIRST_TENSOR_SLOT + [address_of(array) for array in arrays])
    launcher.launcher()(program, address_of(slots))


def _kernel(launch: Launch, streams: Streams) -> Library:
    nest = launch.nest

    def trace() -> Function:
        kernel = Kernel(nest, streams, host_target(), launch.stores, launch.prefetches)
        launch.trace(kernel)
        if launch.stores is Stores.STREAMING:
            kernel.builder.do(Primitive.STORE_FENCE)
        return kernel.builder.finish()

    places = tuple(streams.place[element] for element in nest.elements)
    formulas = fingerprint(roots(nest.stores))
    variant = launch.trace, type(nest.pattern).__name__, launch.stores, launch.prefetches
    return JIT.kernel((variant, formulas, places, *streams.kinds), trace)


def _nanoseconds(launch: Launch, streams: Streams) -> int:
    if launch.is_rarely_needed:
        return 0
    nest = launch.nest
    gathers = sum(stream.access is Access.STRIDED for stream in streams.kinds)
    operations = sum(node.type.bits for node in nest.nodes if node.operands)
    per_element = operations / (8 * host_target().vector_bytes) + 2 * gathers
    return int(
        max(
            nest.traffic / _BYTES_PER_NANOSECOND,
            nest.size * per_element / _OPERATIONS_PER_NANOSECOND,
        )
    )
