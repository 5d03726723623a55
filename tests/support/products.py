"""What matrix products and convolutions mean, in float64 or exact integers."""

import math

import numpy as np

import lanewise as lw
from tests.support import reference
from tests.support.bounds import Estimate, scale_and_zero_point
from tests.support.reference import SINGLE, real
from tests.support.windows import (
    channels_last,
    each_tap,
    from_channels_last,
    per_axis,
    spatial_axes,
)

# Winograd's method promises this share of the largest output, in single precision.
WINOGRAD_ERROR = 1e-5


def convolve(x, weights, *, stride=1, padding=0, dilation=1, groups=1, layout="NCHW"):
    """In the type of its arguments."""
    x, weights = channels_last(x, layout), channels_last(weights, layout)
    axes = spatial_axes(x.shape[1:-1], weights.shape[1:-1], stride, padding, dilation)
    counts = [axis.windows() for axis in axes]
    padded = np.pad(x, [(0, 0), *((axis.before, axis.after) for axis in axes), (0, 0)])
    y = np.zeros((len(x), *counts, len(weights)), x.dtype)
    for tap, where in each_tap(axes, counts):
        matrices = _split(weights[:, *tap], groups).swapaxes(1, 2)
        y += _mix_channels(padded[:, *where], matrices)
    return from_channels_last(y, layout)


def convolve_transposed(
    x, weights, *, stride=1, padding=0, output_padding=0, dilation=1, groups=1, layout="NCHW"
):
    x, weights = channels_last(x, layout), channels_last(weights, layout)
    sizes = x.shape[1:-1]
    axes = spatial_axes(sizes, weights.shape[1:-1], stride, padding, dilation, transposed=True)
    whole = [
        (axis.size - 1) * axis.stride + axis.reach + extra
        for axis, extra in zip(axes, per_axis(output_padding, len(axes)), strict=True)
    ]
    y = np.zeros((len(x), *whole, weights.shape[-1] * groups), x.dtype)
    for tap, where in each_tap(axes, sizes):
        y[:, *where] += _mix_channels(x, _split(weights[:, *tap], groups))
    kept = [slice(a.before, max(n - a.after, 0)) for a, n in zip(axes, whole, strict=True)]
    return from_channels_last(y[:, *kept], layout)


def _split(matrix, groups):
    return matrix.reshape(groups, len(matrix) // groups, matrix.shape[1])


def _mix_channels(x, matrices):
    groups, inputs, outputs = matrices.shape
    pixels = x.reshape(math.prod(x.shape[:-1]), groups, inputs).swapaxes(0, 1)
    return (pixels @ matrices).swapaxes(0, 1).reshape(*x.shape[:-1], groups * outputs)


@np.errstate(all="ignore")
def sums(product, a, b, depth, precision, **options):
    """`product(a, b)`, each element of which adds up `depth` terms."""
    a, b = real(a), real(b)
    # A running sum's roundings add up as a random walk.
    ulps = 8 + math.sqrt(depth)
    magnitude = product(abs(a), abs(b), **options)
    return Estimate(np.asarray(product(a, b, **options)), ulps * precision * magnitude)


def by_winograd(estimate, precision):
    largest = abs(estimate.value).max(initial=0, where=np.isfinite(estimate.value))
    return Estimate(estimate.value, estimate.error + WINOGRAD_ERROR * precision / SINGLE * largest)


def real_bias(bias, x, weights):
    """An int32 bias beside two quantized operands counts in the product of their scales."""
    if bias is None:
        return None
    if isinstance(x, lw.Quantized) and isinstance(weights, lw.Quantized) and bias.dtype == "int32":
        scales = [scale_and_zero_point(each.quantization, 5)[0].ravel() for each in (x, weights)]
        return bias * scales[0] * scales[1]
    return real(bias)


@np.errstate(all="ignore")
def finish(estimate, precision, bias=None, residual=None, activation=None):
    """activation(sums + bias + residual), for an activation given as (name, *parameters)."""
    addends = [real(each) for each in (bias, residual) if each is not None]
    # A sum may start from its addends, which then share in its roundings.
    error = estimate.error + reference.SUM_ULPS * precision * sum(map(abs, addends))
    total = Estimate(np.asarray(estimate.value + sum(addends)), error)
    if activation is None:
        return total
    return reference.activate(total, activation[0], activation[1:], precision)
