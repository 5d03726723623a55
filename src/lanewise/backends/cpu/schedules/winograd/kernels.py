"""The kernels on either side of Winograd's products. Lanes run along the channels.

A tile mixes all of its patch into each result, and relies on what is out of reach cancelling.
Where that cannot be trusted, the tile is summed directly.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce

from lanewise.backends.cpu.schedules.accumulate import any_lane
from lanewise.backends.cpu.schedules.grid import RoutineReader
from lanewise.backends.cpu.schedules.winograd.algebra import Winograd, both_ways
from lanewise.lang.records import WORD, Field, Record, word
from lanewise.lang.statements import Function
from lanewise.lang.types import I64, POINTER, Type
from lanewise.lang.values import (
    Literal,
    Value,
    convert,
    maximum,
    minimum,
    multiply_add,
    select,
    spread,
)
from lanewise.lang.vectors import halves

# Within a patch, one 2x2 cell may be this many times as large as another. Rounding then costs the
# smaller one's results at most about 1e-4 of their size.
_GREATEST_RATIO = 128
_TAPS = 3


class Layer(Record):
    """Tiles are numbered along each row of each image. Strides are in bytes."""

    tiles = Field(length=2)  # Down and across.
    extents = Field(length=2)
    befores = Field(length=2)
    source_strides = Field(length=3)  # Images, rows and pixels.
    result_strides = Field(length=3)
    depth = Field()
    columns = Field()
    panel_width = Field()
    # From one place of a transformed tile to the next, and from tile to tile.
    input_strides = Field(length=2)
    product_strides = Field(length=2)


class Filters(Record):
    """Each task transforms one `stretch` of a panel. All are in bytes."""

    tap_bytes = Field()
    stretch = Field()
    stretches = Field()  # In a panel.
    place_bytes = Field()


@dataclass(frozen=True)
class _Transform:
    method: Winograd
    vector: Type


class TransformWeights(_Transform):
    """Tensors: the transformed panels, and the panels of taps."""

    def __call__(self) -> Function:
        routine = RoutineReader(2)
        k, (result, panels) = routine.builder, routine.tensors
        job = Filters(k, routine.details)
        tap_bytes, stretch, place_bytes = job.tap_bytes, job.stretch, job.place_bytes
        with routine.tasks() as task:
            panel, start = task / job.stretches, task % job.stretches * stretch
            stop, step = (
                minimum(start + stretch, tap_bytes),
                self.vector.lanes * self.vector.itemsize,
            )
            with k.loop(stop, start=start, step=step) as at:
                first = panels + (panel * tap_bytes * _TAPS**2 + at)
                taps = [
                    [k.load(self.vector, first + tap_bytes * (y * _TAPS + x)) for x in range(_TAPS)]
                    for y in range(_TAPS)
                ]
                address = result + (panel * tap_bytes + at)
                for value in itertools.chain(*both_ways(self.method.weights, taps)):
                    k.store(address, value)
                    address += place_bytes
        return k.finish()


class _Tiles:
    """Reads a routine whose tasks are tiles. Its last two tensors are the source, and zeros."""

    def __init__(self, method: Winograd, tensors: int) -> None:
        self.routine, self.method = RoutineReader(tensors), method
        self.k = k = self.routine.builder
        self.layer, self.pixels = Layer(k, self.routine.details), k.allocate(WORD * method.patch**2)

    @contextmanager
    def each(self) -> Iterator[tuple[Value, list[Value]]]:
        """Gives each tile's number, and its image, first row and first column."""
        down, across = (word(self.k, self.layer.tiles, axis) for axis in range(2))
        with self.routine.tasks() as tile:
            row, side = tile / across, self.method.side
            yield tile, [row / down, row % down * side, tile % across * side]

    def find_pixels(self, corner: list[Value]) -> list[list[Value]]:
        """Table the patch's addresses. Gives which of its rows and columns are not padding."""
        k, layer, (source, zeros) = self.k, self.layer, self.routine.tensors[-2:]
        strides = [word(k, layer.source_strides, axis) for axis in range(3)]
        places, inside = [], []
        for axis, start in enumerate(corner[1:]):
            first, extent = start - word(k, layer.befores, axis), word(k, layer.extents, axis)
            places.append([first + n for n in range(self.method.patch)])
            inside.append([(place >= 0) & (place < extent) for place in places[-1]])
        for number, (y, x) in enumerate(itertools.product(range(self.method.patch), repeat=2)):
            offset = corner[0] * strides[0] + places[0][y] * strides[1] + places[1][x] * strides[2]
            address = select(inside[0][y] & inside[1][x], source + offset, zeros)
            k.store(self.pixels + number * WORD, address)
        return inside

    def pixel(self, y: Value | int, x: Value | int) -> Value:
        return word(self.k, self.pixels, y * self.method.patch + x, POINTER)


class TransformInputs(_Transform):
    """Tensors: the transformed inputs, whether each tile is uneven, the source, and zeros."""

    def __call__(self) -> Function:
        tiles, vector, patch = _Tiles(self.method, 4), self.vector, range(self.method.patch)
        k, layer, (result, verdicts, *_) = tiles.k, tiles.layer, tiles.routine.tensors
        place_bytes, tile_bytes = (word(k, layer.input_strides, n) for n in range(2))
        cells, depth = list(itertools.product(patch[::2], repeat=2)), layer.depth
        with tiles.each() as (tile, corner):
            rows, columns = tiles.find_pixels(corner)
            energies = {cell: k.variable(Literal(vector, 0)) for cell in cells}
            with k.loop(depth, step=vector.lanes) as channel:
                at, lines = minimum(channel, depth - vector.lanes) * vector.itemsize, []
                for y in patch:
                    line = [k.load(vector, tiles.pixel(y, x) + at) for x in patch]
                    for x, value in enumerate(line):
                        energy = energies[y & -2, x & -2]
                        energy.set(multiply_add(value, value, energy.get()))
                    lines.append(list(map(k.place, self.method.inputs(line))))
                address = result + (tile * tile_bytes + at)
                for column in zip(*lines, strict=True):
                    for value in self.method.inputs(column):
                        k.store(address, value)
                        address += place_bytes

            # Each result's window holds a whole cell, so the least cell bounds every window.
            totals = {cell: _sum_of_lanes(energy.get()) for cell, energy in energies.items()}
            real = [
                select((rows[y] | rows[y + 1]) & (columns[x] | columns[x + 1]), total, math.inf)
                for (y, x), total in totals.items()
            ]
            least, greatest = reduce(minimum, real), reduce(maximum, totals.values())
            is_even = (greatest < least * _GREATEST_RATIO**2) | (greatest == 0)
            k.store(verdicts + tile * WORD, convert(~is_even, I64))
        return k.finish()


class TransformOutputs(_Transform):
    """Tensors: whole tiles of sums, the products, the verdicts, panels of taps, source, zeros."""

    def __call__(self) -> Function:
        tiles, vector, patch = _Tiles(self.method, 6), self.vector, range(self.method.patch)
        k, layer, (result, products, verdicts, *_) = tiles.k, tiles.layer, tiles.routine.tensors
        place_bytes, tile_bytes = (word(k, layer.product_strides, n) for n in range(2))
        strides = [word(k, layer.result_strides, axis) for axis in range(3)]
        with tiles.each() as (tile, corner):
            origin = result + sum(map(Value.__mul__, corner, strides))
            everything = k.variable(Literal(vector, 0))
            with k.loop(layer.columns, step=vector.lanes) as column:
                at = column * vector.itemsize
                address, lines = products + (tile * tile_bytes + at), []
                for _ in patch:
                    line = []
                    for _ in patch:
                        line.append(k.load(vector, address))
                        address += place_bytes
                    lines.append(list(map(k.place, self.method.outputs(line))))
                for y, row in enumerate(zip(*lines, strict=True)):
                    sums, address = self.method.outputs(row), origin + at + strides[1] * y
                    for value in sums:
                        k.store(address, value)
                        address += strides[2]
                    everything.set(everything.get() + sum(sums[1:], sums[0]))
            is_spoilt = any_lane(~(abs(everything.get()) < math.inf))
            with k.when(is_spoilt | (word(k, verdicts, tile) != 0)):
                tiles.find_pixels(corner)
                self._sum_directly(tiles, origin, strides[1:])
        return k.finish()

    def _sum_directly(self, tiles: _Tiles, origin: Value, strides: list[Value]) -> None:
        k, layer, vector, panels = tiles.k, tiles.layer, self.vector, tiles.routine.tensors[3]
        width, depth, itemsize = layer.panel_width, layer.depth, vector.itemsize
        places = list(itertools.product(range(2), range(self.method.side)))
        with (
            k.loop(layer.columns, step=vector.lanes) as column,
            k.loop(self.method.side, step=2) as top,
        ):
            within = column % width
            factors = k.variable(
                panels + ((column - within) * depth * _TAPS**2 + within) * itemsize
            )
            totals = [k.variable(Literal(vector, 0)) for _ in places]
            with k.loop(_TAPS) as down, k.loop(_TAPS) as across:
                pixels = [tiles.pixel(top + down + y, across + x) for y, x in places]
                with k.loop(depth * itemsize, step=itemsize) as at:
                    factor = k.load(vector, factors.get())
                    factors.set(factors.get() + width * itemsize)
                    for pixel, total in zip(pixels, totals, strict=True):
                        value = spread(k.load(vector.scalar, pixel + at), vector.lanes)
                        total.set(multiply_add(value, factor, total.get()))
            for (y, x), total in zip(places, totals, strict=True):
                offset = (top + y) * strides[0] + strides[1] * x + column * itemsize
                k.store(origin + offset, total.get())


def _sum_of_lanes(vector: Value) -> Value:
    while vector.type.lanes > 1:
        vector = Value.__add__(*halves(vector))
    return vector
