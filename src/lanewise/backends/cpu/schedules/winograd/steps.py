"""The steps of a convolution by Winograd's method, and the tensors between them."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from lanewise.backends.cpu.host import CACHE_LINE
from lanewise.backends.cpu.schedules.choose import launches
from lanewise.backends.cpu.schedules.contract.direct import launch_product
from lanewise.backends.cpu.schedules.contract.panels import Panels
from lanewise.backends.cpu.schedules.launch import KIB, Routine, Scheduled, multiply_add_nanoseconds
from lanewise.backends.cpu.schedules.winograd import kernels
from lanewise.backends.cpu.schedules.winograd.algebra import Winograd
from lanewise.backends.cpu.targets import host_target
from lanewise.backends.planning import staging
from lanewise.backends.planning.nest import ceil_div, round_up
from lanewise.lang.types import I64, Type
from lanewise.patterns.elements import Element, Store, constant, scratch
from lanewise.patterns.folds import Accumulated
from lanewise.patterns.windows import Contract
from lanewise.patterns.work import Map

# The axes of a two-dimensional convolution with one group.
IMAGES, DOWN, ACROSS = AXES = -5, -3, -2
# What a transform costs for each value that it gives or takes, in multiply-adds.
INPUT_COST, OUTPUT_COST, WEIGHT_COST = 8, 8, 16
_STRETCH_BYTES = 4 * KIB


def transformed_weights(product: Contract, method: Winograd) -> tuple[Routine, Panels]:
    """From the product's own panels, those of one product for each place in a patch."""
    taps, type, places = product.right, product.left.type, method.patch**2
    assert isinstance(taps, Panels)
    count, tap_values = ceil_div(product.shape[-1], taps.width), product.depth * taps.width
    length = _apart(count * tap_values, type)
    room, tap_bytes = staging.room_for(taps, (places, length)), tap_values * type.itemsize
    stretches = ceil_div(tap_bytes, _STRETCH_BYTES)
    routine = Routine(
        kernels.TransformWeights(method, type.times(host_target().lanes(type))),
        [room, taps.start],
        kernels.Filters.pack(
            tap_bytes=tap_bytes,
            stretch=_STRETCH_BYTES,
            stretches=stretches,
            place_bytes=room.stride(-2),
        ),
        count * stretches,
        multiply_add_nanoseconds(places * length * WEIGHT_COST, type),
    )
    start = room.view(
        (places, 1, product.shape[-1]), (room.stride(-2), 0, product.depth * type.itemsize)
    )
    return routine, Panels(start, taps.width)


def tile_counts(product: Contract, method: Winograd) -> list[int]:
    return [ceil_div(product.shape[axis], 1 if axis == IMAGES else method.side) for axis in AXES]


def steps(
    product: Contract, method: Winograd, weights: Panels, threads: int
) -> Iterator[Scheduled]:
    source, taps, depth, target = product.left, product.right, product.depth, host_target()
    if not staging.is_plain(source, product.depth_axis, depth):
        maps, source = staging.staged(source, staging.left_shape(product), product.depth_axis)
        yield from launches(*maps)
    assert isinstance(source, Element)
    assert isinstance(taps, Panels)
    type, places, (images, *counts) = source.type, method.patch**2, tile_counts(product, method)
    tiles, columns = images * math.prod(counts), round_up(product.shape[-1], target.lanes(type))

    def transformed(channels: int) -> Element:
        room = scratch(type, (places, _apart(tiles * channels, type)))
        return room.view(
            (places, tiles, channels), (room.stride(-2), channels * type.itemsize, type.itemsize)
        )

    inputs, products, verdicts = transformed(depth), transformed(columns), scratch(I64, (tiles,))
    sums = scratch(type, (images, 1, *(count * method.side for count in counts), columns))
    zeros = constant(np.zeros(depth, f"f{type.itemsize}"), type)
    layer = kernels.Layer.pack(
        tiles=counts,
        extents=[slide.extent for slide in product.slides],
        befores=[slide.before for slide in product.slides],
        source_strides=[source.stride(axis) for axis in AXES],
        result_strides=[sums.stride(axis) for axis in AXES],
        depth=depth,
        columns=columns,
        panel_width=taps.width,
        input_strides=inputs.strides[:2],
        product_strides=products.strides[:2],
    )
    yield Routine(
        kernels.TransformInputs(method, type.times(target.lanes_within(type, depth))),
        [inputs, verdicts, source, zeros], layer, tiles,
        multiply_add_nanoseconds(places * tiles * depth * INPUT_COST, type),
    )  # fmt: skip
    left, stores = inputs.arranged([-1, -3, -2, None]), [Store(products, Accumulated(type))]
    yield launch_product(Contract(products.shape, left, weights, depth, stores), threads)
    yield Routine(
        kernels.TransformOutputs(method, type.times(target.lanes(type))),
        [sums, products, verdicts, taps.start, source, zeros], layer, tiles,
        multiply_add_nanoseconds(places * tiles * columns * OUTPUT_COST, type),
    )  # fmt: skip
    wanted = sums.view(product.shape, sums.strides)
    yield from launches(Map(product.shape, staging.stores_of(product, wanted)))


def _apart(count: int, type: Type) -> int:
    """Room for `count` values in an odd number of cache lines, so that places share no set."""
    line = CACHE_LINE // type.itemsize
    return (ceil_div(count, line) | 1) * line
