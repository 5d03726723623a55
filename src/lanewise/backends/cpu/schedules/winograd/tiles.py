"""Where each of Winograd's tiles is, and which pixels of the source lie under it."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager

from lanewise.backends.cpu.schedules.grid import RoutineReader, next_digit
from lanewise.backends.cpu.schedules.winograd.algebra import Winograd
from lanewise.lang.records import WORD, Field, Record, word
from lanewise.lang.types import I64, POINTER, U64
from lanewise.lang.values import (
    Value,
    convert,
    select,
)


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


class Tiles:
    """Reads a routine whose tasks are tiles. Its last two tensors are the source, and zeros."""

    def __init__(self, method: Winograd, tensors: int) -> None:
        self.routine, self.method = RoutineReader(tensors), method
        self.k = k = self.routine.builder
        self.layer = Layer(k, self.routine.details)
        self.pixels = k.allocate(WORD * method.patch**2)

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
            first = starts[axis] - word(k, layer.befores, axis)
            extent, dilation = word(k, layer.extents, axis), word(k, layer.dilations, axis)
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
