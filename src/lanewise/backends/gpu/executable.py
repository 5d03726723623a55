"""Compiles an operator's patterns into launches on one GPU."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lanewise.backends.gpu import single
from lanewise.backends.gpu.device import Device, Limits
from lanewise.backends.gpu.dialects import Dialect
from lanewise.backends.gpu.emit import emit_kernel
from lanewise.backends.gpu.pool import Pool
from lanewise.backends.gpu.schedules.choose import SCHEDULED, schedule
from lanewise.backends.gpu.schedules.kernel import VECTOR_BYTES, Kernel, Layout
from lanewise.backends.planning.nest import ceil_div
from lanewise.lang.types import Type
from lanewise.patterns.elements import Buffer, Element, Role
from lanewise.patterns.tensor import Tensor
from lanewise.patterns.work import Pattern
from lanewise.tensor.device_array import DeviceArray
from lanewise.tensor.dtypes import DType
from lanewise.tensor.errors import ConfigurationError, DeviceError
from lanewise.tensor.intake import Array

_SCRATCH_ALIGNMENT = 256


def check(
    device: Device, patterns: Sequence[Pattern], tensors: Sequence[tuple[str, Tensor | None]]
) -> None:
    """Refuse what `device` cannot run."""
    for name, tensor in tensors:
        is_double = tensor and (tensor.weak or tensor.dtype) in (DType.FLOAT64, DType.COMPLEX128)
        if is_double and not device.limits.has_float64:
            raise ConfigurationError(f"{name} needs float64, which {device.name} lacks")
    for pattern in patterns:
        if not isinstance(pattern, SCHEDULED):
            raise DeviceError(
                f"the {type(pattern).__name__} pattern has no schedule on {device.name}"
            )
        if not device.limits.has_float64 and single.needs_float64(pattern):
            raise ConfigurationError(
                f"these types and options need float64, which {device.name} lacks"
            )


def sources(patterns: Sequence[Pattern], dialect: Dialect, limits: Limits) -> list[str]:
    """The source of each kernel that `patterns` launch."""
    return [_source(layout, dialect) for layout in _layouts(patterns, limits, (), aligned=True)]


def _layouts(
    patterns: Sequence[Pattern], limits: Limits, on_host: Collection[Buffer], aligned: bool
) -> list[Layout]:
    usable = patterns if limits.has_float64 else map(single.in_float32, patterns)
    return [Layout(launch, on_host) for p in usable for launch in schedule(p, limits, aligned)]


def _source(layout: Layout, dialect: Dialect) -> str:
    kernel = Kernel(layout)
    layout.launch.trace(kernel)
    return emit_kernel(kernel.builder.finish(), dialect, layout.launch.group_size)


class _Step(NamedTuple):
    kernel: Any
    groups: int
    group_size: int
    buffers: Sequence[Buffer]
    words: Array
    offsets: Sequence[tuple[int, Buffer]]  # The words to which a buffer's own offset is added.
    host_numbers: Sequence[Element]  # The last words.


class _Program(NamedTuple):
    steps: Sequence[_Step]
    scratch_offsets: Mapping[Buffer, int]
    workspace: int


class Executable:
    """`buffers` are the operands and results in `run`'s order. `on_host` ones are numbers."""

    def __init__(
        self,
        patterns: Sequence[Pattern],
        buffers: Sequence[Buffer],
        on_host: Collection[Buffer],
        device: Device,
        scratch: Pool,
    ) -> None:
        self._patterns, self._buffers, self._on_host = patterns, buffers, on_host
        self._device, self._scratch = device, scratch
        self._constants: dict[Buffer, DeviceArray] = {}
        self._programs = {True: self._compile(aligned=True)}
        self.workspace = self._programs[True].workspace

    def reserve_workspace(self) -> None:
        if self.workspace:
            self._scratch.take(self.workspace)

    def run(self, arrays: Sequence[DeviceArray | Array]) -> None:
        """Enqueue the work, on arrays that the caller has checked."""
        device, given = self._device, dict(zip(self._buffers, arrays, strict=True))
        device.require_own_process()
        on_device = {b: a for b, a in given.items() if isinstance(a, DeviceArray)}
        aligned = all(array.address % VECTOR_BYTES == 0 for array in on_device.values())
        if aligned not in self._programs:
            self._programs[aligned] = self._compile(aligned)
        program = self._programs[aligned]

        places = {b: (a.memory.handle, a.offset) for b, a in (on_device | self._constants).items()}
        if program.workspace:
            scratch = self._scratch.take(program.workspace)  # Held until every step is enqueued.
            places.update((b, (scratch.handle, at)) for b, at in program.scratch_offsets.items())
        for step in program.steps:
            words = step.words.copy()
            for index, buffer in step.offsets:
                words[index] += places[buffer][1]
            for index, number in enumerate(step.host_numbers, len(words) - len(step.host_numbers)):
                words[index] = _word(number.type, _part(given[number.buffer], number))
            handles = [places[buffer][0] for buffer in step.buffers]
            device.launch(step.kernel, step.groups, step.group_size, handles, words)
        device.finish_run(list(on_device.values()))

    def _compile(self, aligned: bool) -> _Program:
        device, steps, scratch_offsets, workspace = self._device, [], {}, 0
        for layout in _layouts(self._patterns, device.limits, self._on_host, aligned):
            for buffer in layout.buffers:
                if buffer.role is Role.SCRATCH and buffer not in scratch_offsets:
                    scratch_offsets[buffer] = workspace
                    workspace += ceil_div(buffer.nbytes, _SCRATCH_ALIGNMENT) * _SCRATCH_ALIGNMENT
                elif buffer.contents is not None and buffer not in self._constants:
                    self._constants[buffer] = device.write(buffer.contents)
            steps.append(self._step(layout))
        return _Program(steps, scratch_offsets, workspace)

    def _step(self, layout: Layout) -> _Step:
        device, launch, names = self._device, layout.launch, list(layout.sizes)
        words = [*layout.sizes.values(), *(_word(p.type, p.number) for p in layout.nest.parameters)]
        return _Step(
            kernel=device.kernel(layout.key, lambda: _source(layout, device.dialect)),
            groups=launch.groups,
            group_size=launch.group_size,
            buffers=layout.buffers,
            words=np.array(words + [0] * len(layout.host_numbers), np.int64),
            offsets=[
                (names.index(("offset", stream)), first.buffer)
                for stream, first in enumerate(layout.streams.firsts)
                if first.buffer in layout.buffers
            ],
            host_numbers=layout.host_numbers,
        )


def _part(host: Any, element: Element) -> float:
    """What `element` would load from an array of one number."""
    if element.type.is_float:
        return float(host.imag if element.offset else host.real)
    return int(host.view(f"u{host.itemsize}"))


def _word(type: Type, number: float) -> int:
    if type.is_float:
        with np.errstate(over="ignore"):
            return int(np.array(number, f"f{type.itemsize}").view(f"i{type.itemsize}"))
    return (int(number) + 2**63) % 2**64 - 2**63
