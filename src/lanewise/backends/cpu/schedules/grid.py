"""How work is cut into tasks: the launch arguments, and the kernel code that reads them.

Every schedule sees its pattern as tiles of columns (the vector axis), rows, and planes (any
further reduced axes, counted as one). Sizes and strides all arrive here, at launch, so one
kernel serves every shape and rank.

The arguments are words, in this order: a `Header`; the parameters; a `StreamWords` for each
stream; a line for each grid axis; a line for each plane axis. A line is the axis's length, then
how far one step along it moves the tile's three coordinates and each stream.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from lanewise.backends.planning.nest import Axis, ceil_div
from lanewise.backends.planning.streams import Streams
from lanewise.lang.builder import Builder
from lanewise.lang.records import WORD, Field, Record, word
from lanewise.lang.types import I64, POINTER, U64
from lanewise.lang.values import Literal, Value, convert, minimum
from lanewise.patterns.elements import Buffer, Element, Parameter

_COORDINATES = 3


class Header(Record):
    extents = Field(length=_COORDINATES)
    tile = Field(length=_COORDINATES)
    depth = Field()
    rows_ahead = Field()
    grid_rank = Field()
    plane_rank = Field()


class StreamWords(Record):
    slot = Field()
    offset = Field()
    column_stride = Field()
    row_stride = Field()


class Location(NamedTuple):
    """Where a buffer is: so many bytes past the pointer in one slot of a run's table."""

    slot: int
    offset: int = 0


class Grid(NamedTuple):
    columns: Axis
    rows: Axis
    planes: Sequence[Axis]
    outer: Sequence[Axis]
    tile: tuple[int, int, int]  # Columns, rows and planes.
    depth: int = 0  # The rows that a fold across columns takes at a time.
    rows_ahead: int = 0  # How far ahead a Rows pattern prefetches while it streams.

    @property
    def extents(self) -> tuple[int, int, int]:
        return self.columns.extent, self.rows.extent, math.prod(a.extent for a in self.planes)

    @property
    def cuts(self) -> list[int]:
        """How many tiles lie along the columns, the rows and the planes."""
        return list(map(ceil_div, self.extents, self.tile))

    @property
    def tasks(self) -> int:
        return math.prod(self.cuts) * math.prod(axis.extent for axis in self.outer)

    @property
    def segments(self) -> int:
        """Into how many tiles each fold is cut."""
        columns, rows, planes = self.cuts
        return (columns if self.columns.reduced else rows) * planes


def pack(
    grid: Grid,
    streams: Streams,
    parameters: Sequence[Parameter],
    locations: Mapping[Buffer, Location],
    segment_strides: Mapping[Element, int],
) -> list[int]:
    """The launch arguments. `segment_strides` moves a target on for each segment of a fold."""
    firsts = streams.firsts
    lines = []
    segment = 1
    for coordinate, axis in enumerate((grid.columns, grid.rows, None)):
        count, size = grid.cuts[coordinate], grid.tile[coordinate]
        if count > 1:
            moves = [size * axis.strides[first] if axis else 0 for first in firsts]
            if axis is None or axis.reduced:
                moves = [
                    m + segment * segment_strides.get(e, 0)
                    for m, e in zip(moves, firsts, strict=True)
                ]
                segment *= count
            lines.append([count, *(size * (c == coordinate) for c in range(_COORDINATES)), *moves])
    grid_rank = len(lines) + len(grid.outer)
    for axis in (*grid.outer, *grid.planes):
        lines.append([axis.extent, *[0] * _COORDINATES, *(axis.strides[e] for e in firsts)])

    words = Header.pack(
        extents=grid.extents,
        tile=grid.tile,
        depth=grid.depth,
        rows_ahead=grid.rows_ahead,
        grid_rank=grid_rank,
        plane_rank=len(grid.planes),
    )
    words += map(_bits, parameters)
    for first in firsts:
        slot, offset = locations[first.buffer]
        words += StreamWords.pack(
            slot=slot,
            offset=offset + first.offset,
            column_stride=grid.columns.strides[first],
            row_stride=grid.rows.strides[first],
        )
    return words + [word for line in lines for word in line]


def _bits(parameter: Parameter) -> int:
    """A parameter's word: a float64, or a 64-bit integer."""
    if parameter.type.is_float:
        return int(struct.unpack("q", struct.pack("d", parameter.number))[0])
    return (int(parameter.number) + 2**63) % 2**64 - 2**63


class Tile(NamedTuple):
    addresses: list[Value]
    columns: Value
    rows: Value
    planes: Value
    first_plane: Value


class GridReader:
    """Starts a `kernel(slots, arguments, first_task, last_task)` and reads its arguments."""

    def __init__(self, stream_count: int, parameters: Sequence[Parameter]) -> None:
        k = self.builder = Builder("kernel", POINTER, POINTER, I64, I64)
        self._slots, arguments, self._first_task, self._last_task = k.parameters
        self.header = Header(k, arguments)
        at = arguments + Header.size
        self.parameters: dict[Value, Value] = {
            parameter: convert(word(k, at, index, parameter.type._replace(bits=64)), parameter.type)
            for index, parameter in enumerate(parameters)
        }
        at += WORD * len(parameters)
        self.streams = [StreamWords(k, at, index) for index in range(stream_count)]
        self.column_strides = [stream.column_stride for stream in self.streams]
        self.row_strides = [stream.row_stride for stream in self.streams]
        self._lines = at + StreamWords.size * stream_count
        self._line_bytes = WORD * (1 + _COORDINATES + stream_count)

    @contextmanager
    def tiles(self) -> Iterator[Tile]:
        k, header = self.builder, self.header
        with k.loop(self._last_task, start=self._first_task) as task:
            origins = [Literal(I64, 0)] * _COORDINATES + [
                word(k, self._slots, stream.slot, POINTER) + stream.offset
                for stream in self.streams
            ]
            moved = self._move(origins, task, self._lines, header.grid_rank)
            columns, rows, planes = (
                minimum(word(k, header.tile, c), word(k, header.extents, c) - moved[c])
                for c in range(_COORDINATES)
            )
            yield Tile(moved[_COORDINATES:], columns, rows, planes, first_plane=moved[2])

    @contextmanager
    def planes(self, tile: Tile, addresses: Sequence[Value]) -> Iterator[list[Value]]:
        """Loop over the tile's planes, giving `addresses` as they are in each."""
        header = self.header
        with self.builder.loop(tile.planes) as plane:
            lines = self._lines + header.grid_rank * self._line_bytes
            yield self._move(addresses, tile.first_plane + plane, lines, header.plane_rank)

    def _move(
        self, origins: Sequence[Value], index: Value, lines: Value, rank: Value
    ) -> list[Value]:
        """Read `index` as one digit for each line, and move the last words of a line's worth."""
        k = self.builder
        places, rest = [k.variable(origin) for origin in origins], k.variable(convert(index, U64))
        first_word = self._line_bytes // WORD - len(origins)
        with k.loop(rank) as axis:
            line = lines + axis * self._line_bytes
            digit, length = k.variable(whole := rest.get()), k.load(U64, line)
            rest.set(0)
            with k.when(whole >= length):  # Spares the division on the last axis, at the least.
                digit.set(whole % length)
                rest.set(whole / length)
            steps = convert(digit.get(), I64)
            for column, place in enumerate(places, first_word):
                place.set(place.get() + steps * word(k, line, column))
        return [place.get() for place in places]
