"""Operators that measure a tensor, or see it in another shape."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lanewise.graph import views
from lanewise.graph.graph import Symbol
from lanewise.graph.nodes import Measure, View
from lanewise.onnx.registry import Context, lowers
from lanewise.tensor.errors import ConfigurationError, refusal
from lanewise.tensor.info import TensorInfo
from lanewise.tensor.intake import Array


@lowers("Shape")
def _shape(node: Context, x: Symbol, *, start: int = 0, end: int | None = None) -> Any:
    shape = node.apply(views.shape, x)
    return shape if start == 0 and end is None else shape[start:end]


@lowers("Size")
def _size(node: Context, x: Symbol) -> Any:
    return node.apply(_count, x)


@Measure
def _count(x: TensorInfo) -> Array:
    return np.array(x.size, np.int64)


@lowers("Reshape")
def _reshape(node: Context, x: Symbol, shape: Symbol, *, allowzero: int = 0) -> Any:
    result = node.apply(_reshaped, x, shape=shape, keeps_zeros=bool(allowzero))
    if shape.is_constant:
        node.graph.ranks[result] = shape.data.size
    return result


@View
def _reshaped(x: Array, shape: Sequence[int], keeps_zeros: bool) -> Array:
    if min(shape, default=0) < -1:
        raise refusal("shape", shape, "made of sizes, and at most one -1")
    sizes = [n if n or keeps_zeros else x.shape[axis] for axis, n in enumerate(shape)]
    return x.reshape(sizes, copy=False)


@lowers("Flatten")
def _flatten(node: Context, x: Symbol, *, axis: int = 1) -> Any:
    return node.apply(_flattened, x, axis=axis)


@View
def _flattened(x: Array, axis: int) -> Array:
    if abs(axis) > x.ndim:
        raise ConfigurationError(f"axis {axis} is out of range for shape {x.shape}")
    return x.reshape((math.prod(x.shape[:axis]), math.prod(x.shape[axis:])), copy=False)


@lowers("Squeeze")
def _squeeze(node: Context, x: Symbol, axes: Any = None) -> Any:
    return node.apply(_squeezed, x, axes=axes)


@View
def _squeezed(x: Array, axes: tuple[int, ...] | None) -> Array:
    return x.squeeze(axes)


@lowers("Unsqueeze")
def _unsqueeze(node: Context, x: Symbol, axes: Any) -> Any:
    result = node.apply(_unsqueezed, x, axes=axes)
    rank, places = node.graph.rank(x), axes.data if isinstance(axes, Symbol) else axes
    if rank is not None and places is not None:
        node.graph.ranks[result] = rank + np.size(places)
    return result


@View
def _unsqueezed(x: Array, axes: int | tuple[int, ...]) -> Array:
    return np.expand_dims(x, axes)


@lowers("Transpose")
def _transpose(node: Context, x: Symbol, *, perm: tuple[int, ...] | None = None) -> Any:
    return node.apply(views.transpose, x, axes=perm)


@lowers("Expand")
def _expand(node: Context, x: Symbol, shape: Symbol) -> Any:
    return node.apply(views.expand, x, shape=shape)


@lowers("Tile")
def _tile(node: Context, x: Symbol, repeats: Symbol) -> Any:
    shape = node.apply(_tiled_shape, x, repeats=repeats)
    return node.apply(views.reshape, node.apply(_repeated, x, repeats=repeats), shape=shape)


@Measure
def _tiled_shape(x: TensorInfo, repeats: Sequence[int]) -> tuple[int, ...]:
    if len(repeats) != len(x.shape):
        raise refusal("repeats", repeats, f"one number for each of {len(x.shape)} axes")
    return tuple(size * count for size, count in zip(x.shape, repeats, strict=True))


@View
def _repeated(x: Array, repeats: Sequence[int]) -> Array:
    """With the copies along new axes. Those of size 1 are left out, to keep the rank low."""
    pairs = list(zip(repeats, x.shape, strict=True))
    spread = x.reshape([n for size in x.shape for n in (1, size)], copy=False)
    return np.broadcast_to(spread, [n for pair in pairs for n in pair]).squeeze()


@lowers("DepthToSpace")
def _depth_to_space(node: Context, x: Symbol, *, blocksize: int, mode: str = "DCR") -> Any:
    blocks = node.apply(_channels_as_blocks, x, size=blocksize, depth_first=_is_depth_first(mode))
    return node.apply(_merged, blocks, counts=(1, 1, 2, 2))


@lowers("SpaceToDepth")
def _space_to_depth(node: Context, x: Symbol, *, blocksize: int, mode: str = "DCR") -> Any:
    blocks = node.apply(_pixels_as_blocks, x, size=blocksize, depth_first=_is_depth_first(mode))
    return node.apply(_merged, blocks, counts=(1, 3, 1, 1))


def _is_depth_first(mode: str) -> bool:
    if mode not in ("DCR", "CRD"):
        raise refusal("mode", mode, '"DCR" or "CRD"')
    return mode == "DCR"


@View
def _channels_as_blocks(x: Array, size: int, depth_first: bool) -> Array:
    batch, channels, *image = x.shape
    split = (size, size, channels // size**2) if depth_first else (channels // size**2, size, size)
    blocks = x.reshape((batch, *split, *image), copy=False)
    return blocks.transpose((0, 3, 4, 1, 5, 2) if depth_first else (0, 1, 4, 2, 5, 3))


@View
def _pixels_as_blocks(x: Array, size: int, depth_first: bool) -> Array:
    batch, channels, height, width = x.shape
    blocks = x.reshape((batch, channels, height // size, size, width // size, size), copy=False)
    return blocks.transpose((0, 3, 5, 1, 2, 4) if depth_first else (0, 1, 3, 5, 2, 4))


@View
def _merged(x: Array, counts: Sequence[int]) -> Array:
    """Each axis of the result stands for so many of those of `x`."""
    sizes = iter(x.shape)
    return x.reshape([math.prod(next(sizes) for _ in range(n)) for n in counts], copy=False)
