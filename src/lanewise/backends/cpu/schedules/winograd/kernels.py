"""The kernels on either side of Winograd's products. Lanes run along the channels.

A tile mixes all of its patch into each result, and relies on what is out of reach cancelling.
Where that cannot be trusted, the tile is summed directly.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce

from lanewise.backends.cpu.schedules.accumulate import any_lane
from lanewise.backends.cpu.schedules.grid import RoutineReader, next_digit
from lanewise.backends.cpu.schedules.winograd.algebra import Winograd, both_ways
from lanewise.lang.builder import Variable
from lanewise.lang.records import WORD, Field, Record, word
from lanewise.lang.statements import Function
from lanewise.lang.types import I64, POINTER, U64, Type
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
    """Axes are planes, rows and pixels. A plane's taps are just more channels to the method."""

    tiles = Field(length=3)
    results = Field(length=2)  # How many rows and pixels are wanted.
    extents = Field(length=3)
    befores = Field(length=3)
    dilations = Field(length=3)
    plane_taps = Field()
    plane_stride = Field()
    # In bytes, with the images' first.
    source_strides = Field(length=4)
    result_strides = Field(length=4)
    result_steps = Field(length=2)  # Between the rows of a tile, and its pixels.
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
    """Tensors: the transformed panels, and the panels of taps.

    One more place gets each filter's sum of squares.
    """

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
                k.store(address, _energy(list(itertools.chain(*taps))))
        return k.finish()


class _Tiles:
    """Reads a routine whose tasks are tiles. Its last two tensors are the source, and zeros."""

    def __init__(self, method: Winograd, tensors: int) -> None:
        self.routine, self.method = RoutineReader(tensors), method
        self.k = k = self.routine.builder
        self.layer, self.pixels = Layer(k, self.routine.details), k.allocate(WORD * method.patch**2)

    def words(self, field: Value, count: int) -> list[Value]:
        return [word(self.k, field, index) for index in range(count)]

    @contextmanager
    def each(self) -> Iterator[tuple[Value, list[Value]]]:
        """Gives each tile's number, and its image, plane, first row and first column."""
        counts, dilations = self.words(self.layer.tiles, 3), self.words(self.layer.dilations, 3)
        with self.routine.tasks() as tile:
            rest = self.k.variable(convert(tile, U64))
            x, y, plane = (next_digit(self.k, rest, convert(n, U64)) for n in counts[::-1])
            # A dilated tile takes every so many pixels, and the next tiles take those between.
            corner = [
                (n - n % dilation) * self.method.side + n % dilation
                for n, dilation in zip((y, x), dilations[1:], strict=True)
            ]
            yield tile, [convert(rest.get(), I64), plane, *corner]

    def find_pixels(self, corner: list[Value], plane_tap: Value | int) -> None:
        """Table the patch's addresses."""
        k, layer, (source, zeros) = self.k, self.layer, self.routine.tensors[-2:]
        image_bytes, *strides = self.words(layer.source_strides, 4)
        starts, patch = (corner[1] * layer.plane_stride, *corner[2:]), range(self.method.patch)
        offsets, inside = [], []
        for axis, taps in enumerate(([plane_tap], patch, patch)):
            first, extent = (
                starts[axis] - word(k, layer.befores, axis),
                word(k, layer.extents, axis),
            )
            dilation = word(k, layer.dilations, axis)
            places = [first + dilation * tap for tap in taps]
            offsets.append([place * strides[axis] for place in places])
            inside.append([convert(place, U64) < convert(extent, U64) for place in places])
        plane = source + (corner[0] * image_bytes + offsets[0][0])
        for number, (y, x) in enumerate(itertools.product(patch, repeat=2)):
            is_inside = inside[0][0] & inside[1][y] & inside[2][x]
            address = select(is_inside, plane + offsets[1][y] + offsets[2][x], zeros)
            k.store(self.pixels + number * WORD, address)

    def wanted_cells(self, corner: list[Value], axis: int) -> dict[int, Value]:
        """Along rows or pixels, whether each cell lies in the window of a result that is kept."""
        left = word(self.k, self.layer.results, axis) - corner[2 + axis]
        dilation = word(self.k, self.layer.dilations, 1 + axis)
        return {place: dilation * (place - 1) < left for place in range(0, self.method.patch, 2)}

    def pixel(self, y: Value | int, x: Value | int) -> Value:
        return word(self.k, self.pixels, y * self.method.patch + x, POINTER)


class TransformInputs(_Transform):
    """Tensors: the transformed inputs, whether each tile is uneven, gains, the source, zeros.

    A channel counts toward a cell's size by its gain, which is its weights' sum of squares.
    """

    def __call__(self) -> Function:
        tiles, vector, patch = _Tiles(self.method, 5), self.vector, range(self.method.patch)
        k, layer, (result, verdicts, *_) = tiles.k, tiles.layer, tiles.routine.tensors
        (place_bytes, tile_bytes), depth = tiles.words(layer.input_strides, 2), layer.depth
        cells = list(itertools.product(patch[::2], repeat=2))
        with tiles.each() as (tile, corner):
            energies = {cell: k.variable(Literal(vector, 0)) for cell in cells}
            with k.loop(layer.plane_taps) as tap:
                tiles.find_pixels(corner, tap)
                first = result + (tile * tile_bytes + tap * depth * vector.itemsize)
                with k.loop(depth, step=vector.lanes) as channel:
                    at = minimum(channel, depth - vector.lanes) * vector.itemsize
                    self._transform(tiles, energies, at, first + at, place_bytes)

            # Each result's window holds a whole cell, so the least cell bounds every window.
            totals = {cell: _sum_of_lanes(energy.get()) for cell, energy in energies.items()}
            rows, columns = (tiles.wanted_cells(corner, axis) for axis in range(2))
            wanted = [select(rows[y] & columns[x], totals[y, x], math.inf) for y, x in cells]
            least, greatest = reduce(minimum, wanted), reduce(maximum, totals.values())
            is_even = (greatest < least * _GREATEST_RATIO**2) | (greatest == 0)
            k.store(verdicts + tile * WORD, convert(~is_even, I64))
        return k.finish()

    def _transform(
        self,
        tiles: _Tiles,
        energies: Mapping[tuple[int, ...], Variable],
        at: Value,
        address: Value,
        step: Value,
    ) -> None:
        k, patch, lines = tiles.k, range(self.method.patch), []
        gains, upper = tiles.routine.tensors[2] + at, dict[int, Value]()
        for y in patch:
            line = [k.load(self.vector, tiles.pixel(y, x) + at) for x in patch]
            for x in patch[::2]:
                squares = k.place(_energy(line[x : x + 2], upper.pop(x, None)))
                if y % 2:
                    energy = energies[y - 1, x]
                    energy.set(multiply_add(squares, k.load(self.vector, gains), energy.get()))
                else:
                    upper[x] = squares
            lines.append(list(map(k.place, self.method.inputs(line))))
        for column in zip(*lines, strict=True):
            for value in self.method.inputs(column):
                k.store(address, value)
                address += step


class TransformOutputs(_Transform):
    """Tensors: whole tiles of sums, the products, the verdicts, panels of taps, source, zeros."""

    def __call__(self) -> Function:
        tiles, vector, patch = _Tiles(self.method, 6), self.vector, range(self.method.patch)
        k, layer, (result, products, verdicts, *_) = tiles.k, tiles.layer, tiles.routine.tensors
        place_bytes, tile_bytes = tiles.words(layer.product_strides, 2)
        strides, steps = tiles.words(layer.result_strides, 4), tiles.words(layer.result_steps, 2)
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
                    sums, address = self.method.outputs(row), origin + at + steps[0] * y
                    for value in sums:
                        k.store(address, value)
                        address += steps[1]
                    everything.set(everything.get() + sum(sums[1:], sums[0]))
            is_spoilt = any_lane(~(abs(everything.get()) < math.inf))
            with (
                k.when(is_spoilt | (word(k, verdicts, tile) != 0)),
                k.loop(layer.plane_taps) as tap,
            ):
                tiles.find_pixels(corner, tap)
                self._sum_directly(tiles, tap, origin, steps)
        return k.finish()

    def _sum_directly(self, tiles: _Tiles, tap: Value, origin: Value, steps: list[Value]) -> None:
        """The terms of one plane's taps, for two rows of the tile at a time."""
        k, layer, vector, panels = tiles.k, tiles.layer, self.vector, tiles.routine.tensors[3]
        width, depth, itemsize = layer.panel_width, layer.depth, vector.itemsize
        places = list(itertools.product(range(2), range(self.method.side)))
        with (
            k.loop(layer.columns, step=vector.lanes) as column,
            k.loop(self.method.side, step=2) as top,
        ):
            within = column % width
            start = ((column - within) * layer.plane_taps + tap * width) * depth * _TAPS**2 + within
            factors = k.variable(panels + start * itemsize)
            sums = [
                origin + ((top + y) * steps[0] + steps[1] * x + column * itemsize)
                for y, x in places
            ]
            totals = [k.variable(select(tap == 0, 0, k.load(vector, address))) for address in sums]
            with k.loop(_TAPS) as down, k.loop(_TAPS) as across:
                pixels = [tiles.pixel(top + down + y, across + x) for y, x in places]
                with k.loop(depth * itemsize, step=itemsize) as at:
                    factor = k.load(vector, factors.get())
                    factors.set(factors.get() + width * itemsize)
                    for pixel, total in zip(pixels, totals, strict=True):
                        value = spread(k.load(vector.scalar, pixel + at), vector.lanes)
                        total.set(multiply_add(value, factor, total.get()))
            for address, total in zip(sums, totals, strict=True):
                k.store(address, total.get())


def _energy(values: Sequence[Value], start: Value | None = None) -> Value:
    for value in values:
        start = value * value if start is None else multiply_add(value, value, start)
    assert start is not None
    return start


def _sum_of_lanes(vector: Value) -> Value:
    while vector.type.lanes > 1:
        vector = Value.__add__(*halves(vector))
    return vector
