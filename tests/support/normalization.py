"""What softmax and the norms mean, in float64."""

import math

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

import lanewise as lw
from tests.support.bounds import Estimate
from tests.support.reference import SINGLE, SUM_ULPS, real, rows
from tests.support.windows import channels_last, from_channels_last


def flushed(precision):
    """Exponentials may give zero for anything smaller."""
    return 2.0 ** (-119 if precision == SINGLE else -1012)


@np.errstate(all="ignore")
def softmax(x, axis, precision, log=False):
    values = real(x)
    shifted = values - values.max(axis, keepdims=True, initial=-np.inf)
    total = rows(np.exp(shifted), axis, keepdims=True).sum(-1)
    # An absolute error in an exponent is a relative one in the result.
    ulps = SUM_ULPS + 2 * abs(np.nan_to_num(shifted, neginf=0))
    if isinstance(x, lw.Quantized):
        ulps += 2 * abs(values).max(initial=0)
    if log:
        return Estimate(shifted - np.log(total), ulps * precision)
    value = np.exp(shifted) / total
    return Estimate(value, ulps * precision * value + flushed(precision))


def layer_norm(x, axis, precision, *, gamma=None, beta=None, epsilon=1e-5, centred=True):
    x = real(x)
    axes = normalize_axis_tuple(axis, x.ndim)
    shape = [n if a in axes else 1 for a, n in enumerate(x.shape)]
    gamma, beta = (None if each is None else real(each).reshape(shape) for each in (gamma, beta))
    return _scaled(_standardized(x, axes, precision, epsilon, centred), precision, gamma, beta)


def group_norm(x, groups, precision, *, gamma=None, beta=None, epsilon=1e-5, layout="NCHW"):
    x = channels_last(real(x), layout)
    grouped = x.reshape(len(x), math.prod(x.shape[1:-1]), groups, x.shape[-1] // groups)
    unit = _standardized(grouped, (1, 3), precision, epsilon)
    unit = Estimate(unit.value.reshape(x.shape), unit.error.reshape(x.shape))
    y = _scaled(unit, precision, gamma, beta)
    return Estimate(from_channels_last(y.value, layout), from_channels_last(y.error, layout))


@np.errstate(all="ignore")
def _standardized(x, axes, precision, epsilon, centred=True):
    def mean(terms):
        terms = rows(terms, axes, keepdims=True)
        return terms.sum(-1) / terms.shape[-1]

    deviations = x - mean(x) if centred else x
    spread = np.sqrt(mean(deviations**2) + epsilon)
    value = deviations / spread
    # Rounding the mean moves a whole row.
    moved = 8 * mean(abs(x)) / spread if centred else 0
    return Estimate(value, precision * (SUM_ULPS * abs(value) + moved))


def _scaled(unit, precision, gamma, beta):
    gamma, beta = 1 if gamma is None else real(gamma), 0 if beta is None else real(beta)
    return Estimate(unit.value * gamma + beta, unit.error * abs(gamma) + 4 * precision * abs(beta))
