"""Where the windows of a convolution or a pooling lie, and random options that place them."""

import itertools
from dataclasses import dataclass

import numpy as np

from tests.support.samples import pick

IMAGE_LAYOUTS = ("NCHW", "NHWC")


@dataclass(frozen=True)
class Axis:
    size: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def reach(self):
        return (self.taps - 1) * self.dilation + 1

    @property
    def padded(self):
        return self.before + self.size + self.after

    def windows(self, ceil=False):
        if not ceil:
            return (self.padded - self.reach) // self.stride + 1
        count = -((self.reach - self.padded) // self.stride) + 1
        return count - ((count - 1) * self.stride >= self.before + self.size)


def per_axis(value, rank):
    return np.broadcast_to(value, rank).tolist()


def spatial_axes(sizes, taps, stride=1, padding=0, dilation=1, transposed=False):
    rank, axes = len(sizes), []
    options = (per_axis(each, rank) for each in (taps, stride, dilation))
    for index, (size, count, step, gap) in enumerate(zip(sizes, *options, strict=True)):
        if padding == "same":
            starts = size if transposed else -(-size // step)
            covered = (starts - 1) * step + (count - 1) * gap + 1
            total = max(covered - (size * step if transposed else size), 0)
            ends = total // 2, total - total // 2
        elif np.size(padding) == 2 * rank:
            ends = padding[2 * index : 2 * index + 2]
        else:
            ends = [per_axis(padding, rank)[index]] * 2
        axes.append(Axis(size, count, step, gap, *ends))
    return axes


def each_tap(axes, counts):
    """Each tap's index, and the slices of the padded input that it meets in `counts` windows."""
    for tap in itertools.product(*(range(axis.taps) for axis in axes)):
        slices = [
            slice(t * axis.dilation, t * axis.dilation + count * axis.stride, axis.stride)
            for t, axis, count in zip(tap, axes, counts, strict=True)
        ]
        yield tap, tuple(slices)


def channels_last(x, layout):
    return np.moveaxis(x, 1, -1) if layout == "NCHW" else x


def from_channels_last(x, layout):
    return np.moveaxis(x, -1, 1) if layout == "NCHW" else x


def image_shape(layout, batch, channels, sizes):
    """Weights are laid out by the same rule."""
    return (batch, channels, *sizes) if layout == "NCHW" else (batch, *sizes, channels)


def integers(rng, low, high, count):
    """From `low` to `high` inclusive."""
    return tuple(rng.integers(low, high, count, endpoint=True).tolist())


def any_step(rng, rank):
    """A stride or a dilation, in each of its spellings."""
    return pick(rng, [1, 1, 2, integers(rng, 1, 3, rank)])


def any_padding(rng, rank, most=3):
    uneven = integers(rng, 0, most, 2 * rank)
    return pick(rng, [0, 1, "same", integers(rng, 0, most, rank), uneven, uneven])


def any_sizes(rng, rank):
    """Small, but with rows of more than one vector."""
    outer, inner = {1: (1, 70), 2: (9, 24), 3: (5, 10)}[rank]
    return integers(rng, 1, outer, rank - 1) + integers(rng, 1, inner, 1)
