"""Cuts a pattern into blocks, so that several steps can run on one block while it is in cache."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, TypeVar

from lanewise.backends.planning.nest import ceil_div, even_cut
from lanewise.patterns.elements import Buffer, Element, Role, reindex_stores, reindexed
from lanewise.patterns.windows import Contract, Slide, Window, slid_axes
from lanewise.patterns.work import Map, Reduce, Rows
from lanewise.tensor.strides import byte_range

P = TypeVar("P", Map, Reduce, Rows, Contract, Window)


class Moving(Buffer):
    """`base`, so many bytes further on for each block along each axis that is cut."""

    __slots__ = ("base", "steps")

    def __init__(self, base: Buffer, steps: tuple[int, ...]) -> None:
        super().__init__(Role.MOVING)
        self.base, self.steps = base, steps


class Run(NamedTuple):
    """So many `blocks` of one `size` along an axis, each `step` on from the last."""

    start: int
    size: int
    step: int
    blocks: int


class Block:
    """Any one of a set of blocks that differ only in where they are.

    Scratch that is first used inside a block, or that is named as `local`, exists for each thread.
    """

    def __init__(self, runs: Mapping[int, Run], local: Collection[Buffer] = ()) -> None:
        self.runs = runs
        self.counts = [run.blocks for run in runs.values()]
        self._local = {buffer: Buffer(Role.SCRATCH) for buffer in local}
        self._moving: dict[tuple[Buffer, tuple[int, ...]], Moving] = {}

    def of(self, pattern: P) -> P:
        """The part of `pattern` that is in this block."""
        axes = range(-len(pattern.shape), 0)
        shape = tuple(self.runs[a].size if a in self.runs else pattern.shape[a] for a in axes)
        part = pattern._replace(shape=shape, stores=reindex_stores(pattern.stores, self.part_of))
        if isinstance(part, Map | Reduce | Rows):
            return part

        source_runs, slides = dict(self.runs), slid_axes(part.slides)
        for axis in slides.keys() & self.runs.keys():
            run = self.runs[axis]
            start, slide = slides[axis].under(run.start, run.size)
            slides[axis] = slide
            source_runs[axis] = Run(start, slide.extent, run.step * slide.stride, run.blocks)

        def under_windows(element: Element) -> Element:
            return self.part_of(element, source_runs)

        part = part._replace(slides=tuple(slides.values()))
        if isinstance(part, Contract):
            left, right = reindexed(part.left, under_windows), reindexed(part.right, self.part_of)
            return part._replace(left=left, right=right)
        weights = None if part.weights is None else reindexed(part.weights, self.part_of)
        return part._replace(source=reindexed(part.source, under_windows), weights=weights)

    def columns_of(self, element: Element) -> Element:
        """The part of a tensor that shares only its last axis with the pattern."""
        runs = {
            axis: run if axis == -1 else Run(0, element.extent(axis), 0, run.blocks)
            for axis, run in self.runs.items()
        }
        return self.part_of(element, runs)

    def part_of(self, element: Element, runs: Mapping[int, Run] | None = None) -> Element:
        runs = runs or self.runs
        part, local = element, self._local.get(element.buffer)
        for axis, run in runs.items():
            part = part.sliced(axis, 0 if local else run.start, run.size)
        if buffer := local:
            _, stop = byte_range(part.shape, part.strides, part.type.itemsize)
            buffer.nbytes = max(buffer.nbytes, part.offset + stop)
        else:
            key = element.buffer, tuple(r.step * element.stride(axis) for axis, r in runs.items())
            buffer = self._moving.setdefault(key, Moving(*key))
        return type(part)(part.type, buffer, part.offset, part.shape, part.strides)


def block_sizes(
    shape: Sequence[int],
    axes: Sequence[int],
    wanted: int,
    multiples: Mapping[int, int] | None = None,
) -> dict[int, int]:
    """Sizes that make about `wanted` blocks, cutting `axes` as finely as may be, one by one."""
    sizes = {}
    for axis in axes:
        if wanted > 1:
            multiple = (multiples or {}).get(axis, 1)
            size = even_cut(shape[axis], max(ceil_div(shape[axis], wanted), 1), multiple)
            if size < shape[axis]:
                sizes[axis] = size
                wanted = 1 if size > multiple else ceil_div(wanted, ceil_div(shape[axis], size))
    return sizes


def block_count(shape: Sequence[int], sizes: Mapping[int, int]) -> int:
    return math.prod(ceil_div(shape[axis], size) for axis, size in sizes.items())


def cut(
    shape: Sequence[int],
    sizes: Mapping[int, int],
    slides: Sequence[Slide] = (),
    local: Collection[Buffer] = (),
) -> list[Block]:
    """Every kind of block. Those at an edge may be smaller, or see other padding."""
    slid, axes = slid_axes(slides), list(sizes)[::-1]
    runs = [_runs(shape[axis], sizes[axis], slid.get(axis)) for axis in axes]
    return [Block(dict(zip(axes, kind, strict=True)), local) for kind in itertools.product(*runs)]


def _runs(extent: int, size: int, slide: Slide | None) -> list[Run]:
    if slide is None:
        count, rest = divmod(extent, size)
        return [Run(0, size, size, count), Run(count * size, rest, size, 1)][: 1 + bool(rest)]

    def look(start: int) -> tuple[int, Slide]:
        length = min(size, extent - start)
        return length, slide.under(start, length)[1]

    runs = []
    for (length, _), alike in itertools.groupby(range(0, extent, size), look):
        starts = list(alike)
        runs.append(Run(starts[0], length, size, len(starts)))
    return runs
