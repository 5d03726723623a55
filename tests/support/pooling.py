"""What pooling means, in float64."""

import math

import numpy as np

from tests.support.bounds import Estimate
from tests.support.reference import SUM_ULPS, real, rows
from tests.support.windows import channels_last, each_tap, from_channels_last, spatial_axes


@np.errstate(all="ignore")
def pool(
    x,
    op,
    size,
    precision,
    *,
    stride=None,
    padding=0,
    dilation=1,
    layout="NCHW",
    count_padding=False,
    ceil=False,
):
    x = channels_last(real(x), layout)
    axes = spatial_axes(x.shape[1:-1], size, stride or size, padding, dilation)
    if op == "max":
        value = _fold(np.maximum, -np.inf, x, axes, ceil)
        return Estimate(from_channels_last(value, layout))

    terms = x * x if op == "l2" else x
    count = divisors(axes, ceil, count_padding)
    value, magnitude = (_fold(np.add, 0, each, axes, ceil) / count for each in (terms, abs(terms)))
    if op == "l2":
        value = magnitude = np.sqrt(value)
    error = (8 + math.sqrt(count.max())) * precision * magnitude
    return Estimate(from_channels_last(value, layout), from_channels_last(error, layout))


def root_mean_square(x, axes, precision, keepdims):
    value = np.sqrt((rows(real(x), axes, keepdims) ** 2).mean(-1))
    return Estimate(value, SUM_ULPS / 2 * precision * value)


def divisors(axes, ceil=False, count_padding=False):
    """How many values each window holds."""
    ones = np.ones((1, *(axis.size for axis in axes), 1))
    return _fold(np.add, 0, ones, axes, ceil, padding=int(count_padding))


def _fold(combine, identity, x, axes, ceil, padding=None):
    counts = [axis.windows(ceil) for axis in axes]
    ends = [(0, 0), *((axis.before, axis.after) for axis in axes), (0, 0)]
    overhang = [(0, 0), *((0, axis.stride) for axis in axes), (0, 0)]
    x = np.pad(x, ends, constant_values=identity if padding is None else padding)
    x = np.pad(x, overhang, constant_values=identity)
    y = np.full((len(x), *counts, x.shape[-1]), identity, float)
    for _, where in each_tap(axes, counts):
        combine(y, x[:, *where], out=y)
    return y
