"""Picks whether a convolution goes by Winograd's method, with what tiles, and in what blocks."""

from __future__ import annotations

import math
from collections.abc import Iterator

from lanewise.backends.cpu.host import core_cache_bytes
from lanewise.backends.cpu.schedules.launch import Blocks, Scheduled, shares_well
from lanewise.backends.cpu.schedules.winograd import steps
from lanewise.backends.cpu.schedules.winograd.algebra import F2, F4, Winograd
from lanewise.backends.cpu.targets import host_target
from lanewise.backends.planning.blocks import block_count, block_sizes, cut
from lanewise.backends.planning.nest import round_up
from lanewise.backends.planning.staging import is_constant
from lanewise.patterns.elements import reindexed
from lanewise.patterns.windows import Contract, Method

# In a network, weights come from beyond a core's own caches, at about this rate.
_WEIGHT_BYTES_PER_MULTIPLY_ADD = 4
# Each block reads all the weights, and needs this many tiles to pay for that.
_FEWEST_TILES = 12
_MOST_SHARED_TILES = 256


def chosen_method(product: Contract) -> Winograd | None:
    """It decides how results are rounded, so only shapes and the processor have a say."""
    if product.method is Method.DIRECT:
        return None
    methods = [F2, F4] if product.method is Method.WINOGRAD else [None, F2, F4]
    return min(methods, key=lambda method: _cost(product, method))


def _cost(product: Contract, method: Winograd | None) -> float:
    """In multiply-adds of whole vectors."""
    type, depth = product.left.type, product.depth
    lanes = host_target().lanes(type)
    columns = round_up(product.shape[-1], lanes)
    fetching = type.itemsize / _WEIGHT_BYTES_PER_MULTIPLY_ADD
    if method is None:
        return 9 * depth * columns * (math.prod(product.shape[:-1]) / lanes + fetching)
    transforms = max(depth, lanes) * steps.INPUT_COST + columns * steps.OUTPUT_COST
    per_tile = ((depth + 8) * columns + transforms) / lanes
    per_weight = (
        fetching if is_constant(product.right) else 3 * fetching + steps.WEIGHT_COST / lanes
    )
    tiles = math.prod(steps.tile_counts(product, method))
    return method.patch**2 * (tiles * per_tile + depth * columns * per_weight)


def schedule_winograd(product: Contract, method: Winograd, threads: int) -> Iterator[Scheduled]:
    """For a product whose `right` is packed."""
    routine, weights = steps.transformed_weights(product, method)
    yield routine
    if not (sizes := _cut(product, method, threads)):
        yield from steps.steps(product, method, weights, threads)
        return
    kinds = []
    for block in cut(product.shape, sizes, product.slides):
        shared = reindexed(weights, block.whole)
        kinds.append((block, list(steps.steps(block.of(product), method, shared, 1))))  # type: ignore[arg-type]
    yield Blocks(kinds)


def _cut(product: Contract, method: Winograd, threads: int) -> dict[int, int]:
    """Blocks of tiles whose transforms stay in cache. With few tiles, threads share each step."""
    tiles = math.prod(steps.tile_counts(product, method))
    tile_bytes = method.patch**2 * (product.depth + product.shape[-1]) * product.left.type.itemsize
    wanted = tiles // max(core_cache_bytes() // 2 // tile_bytes, _FEWEST_TILES)
    multiples = dict.fromkeys((steps.DOWN, steps.ACROSS), method.side)
    sizes = block_sizes(product.shape, steps.AXES, wanted, multiples)
    are_enough = shares_well(block_count(product.shape, sizes), threads)
    return sizes if are_enough or tiles > _MOST_SHARED_TILES else {}
