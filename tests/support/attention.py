"""What scaled dot-product attention means, in float64."""

import math

import numpy as np

from tests.support.bounds import Estimate
from tests.support.normalization import flushed
from tests.support.reference import SUM_ULPS, real


@np.errstate(all="ignore")
def attention(query, key, value, precision, *, mask=None, causal=False, scale=None):
    query = real(query)
    key, value = (_for_each_head(real(each), query) for each in (key, value))
    depth, keys = query.shape[-1], key.shape[-2]
    scale = depth**-0.5 if scale is None else scale
    scores = query @ key.mT * scale
    score_ulps = (8 + math.sqrt(depth)) * (abs(query) @ abs(key.mT)) * abs(scale)
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + real(mask)
    if causal:
        scores = np.where(np.tri(*scores.shape[-2:], dtype=bool), scores, -np.inf)

    peak = scores.max(-1, keepdims=True, initial=-np.inf)
    weights = np.exp(scores - np.where(peak == -np.inf, 0, peak))
    total = weights.sum(-1, keepdims=True)
    weights /= np.where(total == 0, 1, total)

    # An absolute error in a score is a relative one in its weight, and through the total, in all.
    moved = weights * np.where(weights > 0, score_ulps + 2 * (abs(scores) + abs(peak)), 0)
    moved += weights * (moved.sum(-1, keepdims=True) + SUM_ULPS + math.sqrt(keys))
    error = (precision * moved + flushed(precision) * (weights > 0)) @ abs(value)
    return Estimate(weights @ value, error)


def _for_each_head(x, query):
    if min(x.ndim, query.ndim) < 3 or not 1 < x.shape[-3] < query.shape[-3]:
        return x
    return np.repeat(x, query.shape[-3] // x.shape[-3], axis=-3)
