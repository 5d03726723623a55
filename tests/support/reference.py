"""What each operator means, in float64 or exact integers. Shares no code with the library.

`precision` is always the relative spacing of the type that the operator may compute in.
"""

import math
import operator
from fractions import Fraction

import numpy as np

import lanewise as lw
from tests.support.bounds import ROUND, Estimate, narrow, scale_and_zero_point, stored_values

SINGLE, DOUBLE = 2.0**-23, 2.0**-52

# Blocked summation loses a few bits, however long the sum.
SUM_ULPS = 32

ARITHMETIC = {
    "multiply": operator.mul,
    "add": operator.add,
    "subtract": operator.sub,
    "divide": operator.truediv,
}

_erfc = np.vectorize(math.erfc, otypes=[float])

ACTIVATIONS = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "clip": lambda x, low, high: np.clip(x, low, high),
    "leaky_relu": lambda x, slope: np.where(x < 0, slope * x, x),
    "elu": lambda x, alpha: np.where(x < 0, alpha * np.expm1(x), x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": lambda x, a=1, b=1: a * np.tanh(b * x),
    "softplus": lambda x: np.logaddexp(0, x),
    "hard_swish": lambda x: x * (np.clip(x + 3, 0, 6) / 6),
    "hard_sigmoid": lambda x: np.clip(x + 3, 0, 6) / 6,
    "silu": lambda x: x / (1 + np.exp(-x)),
    "gelu": lambda x: x * (_erfc(-x / math.sqrt(2)) / 2),
    "linear": lambda x, a, b: a * x + b,
    "abs": np.abs,
    "square": np.square,
    "sqrt": np.sqrt,
}


def precision_of(*tensors_or_types):
    """Double precision if any of the types has it, else single: 16-bit floats count as single."""
    types = {
        np.dtype(each if isinstance(each, str) else stored_values(each).dtype).name
        for each in tensors_or_types
    }
    return DOUBLE if types & {"float64", "complex128"} else SINGLE


def real(tensor):
    """The numbers that a tensor stands for."""
    if isinstance(tensor, lw.Quantized):
        scale, zero_point = scale_and_zero_point(tensor.quantization, tensor.values.ndim)
        return np.asarray((tensor.values - zero_point) * scale)
    return np.asarray(tensor).astype(complex if np.iscomplexobj(tensor) else float)


@np.errstate(all="ignore")
def arithmetic(name, a, b, precision, scale=1.0):
    a, b = real(a), real(b)
    value = ARITHMETIC[name](a, b) * scale
    magnitude = (abs(a) + abs(b)) * scale if name in ("add", "subtract") else abs(value)
    return Estimate(value, 4 * precision * magnitude)


def integer_arithmetic(name, a, b, dtype, scale=1.0, rounding="nearest_even", overflow="saturate"):
    a, b = np.broadcast_arrays(a, b)
    exact = np.int64 if max(a.itemsize, b.itemsize) <= 2 else object
    left, right = a.ravel().astype(exact), b.ravel().astype(exact)
    ratio = Fraction(1, 255) if np.float32(scale) == np.float32(1 / 255) else Fraction(scale)
    if name == "divide":
        top, bottom = left * np.sign(right) * ratio.numerator, abs(right) * ratio.denominator
        whole = _divide(top, bottom, rounding)
    elif 1 in (ratio.numerator, ratio.denominator):
        top = ARITHMETIC[name](left, right) * ratio.numerator
        whole = _divide(top, ratio.denominator, rounding)
    else:
        rounded = ROUND[rounding](ARITHMETIC[name](left, right).astype(float) * scale)
        whole = np.array([int(each) for each in rounded], object)
    return narrow(whole, dtype, overflow).reshape(a.shape)


def _divide(top, bottom, rounding):
    floor, twice_the_rest = top // bottom, top % bottom * 2
    up = {
        "nearest_even": (twice_the_rest > bottom) | ((twice_the_rest == bottom) & (floor % 2 == 1)),
        "nearest_up": twice_the_rest >= bottom,
        "zero": (top < 0) & (twice_the_rest > 0),
    }
    return floor + up[rounding]


def rows(x, axis, keepdims=False):
    """`x` with the reduced axes merged into a last one, along which NumPy sums pairwise."""
    axes = range(x.ndim) if axis is None else sorted(a % x.ndim for a in np.ravel(axis).tolist())
    kept = [a for a in range(x.ndim) if a not in axes]
    shape = [1 if a in axes else n for a, n in enumerate(x.shape) if keepdims or a in kept]
    length = math.prod(x.shape[a] for a in axes)
    return np.ascontiguousarray(x.transpose(*kept, *axes)).reshape(*shape, length)


@np.errstate(all="ignore")
def reduce(x, op, axis, precision, keepdims=False):
    """The accumulating reductions, on real values."""
    terms = rows(real(x), axis, keepdims)
    length = terms.shape[-1]
    if op == "prod":
        product = terms.prod(-1)
        return Estimate(product, 2 * (length + 1) * precision * abs(product))
    if op == "sum_square":
        terms = terms * terms
    count = length if op == "mean" else 1
    return Estimate(terms.sum(-1) / count, SUM_ULPS * precision * abs(terms).sum(-1) / count)


def integer_reduce(x, op, axis, dtype, keepdims=False):
    """The accumulating reductions with an integer result."""
    terms = rows(x, axis, keepdims)
    if op == "mean":
        totals = np.asarray(terms.astype(np.int64 if x.itemsize < 8 else object).sum(-1))
        means = _divide(totals.ravel(), terms.shape[-1], "zero")
        return narrow(means, dtype, "wrap").reshape(totals.shape)
    # Wrapping modulo 2**64 commutes with wrapping to any narrower type.
    terms = terms.astype(np.uint64)
    if op == "sum_square":
        terms = terms * terms
    return np.asarray(terms.prod(-1) if op == "prod" else terms.sum(-1)).astype(dtype)


def select(x, op, axis, keepdims=False):
    """min, max, argmin and argmax, which round nothing."""
    terms = rows(x, axis, keepdims)
    if x.dtype.name == "bfloat16":
        return_type = np.int64 if op.startswith("arg") else x.dtype
        return np.asarray(getattr(terms.astype(np.float32), op)(-1)).astype(return_type)
    return np.asarray(getattr(terms, op)(-1))


@np.errstate(all="ignore")
def l2_normalize(x, axis, precision, epsilon=1e-12):
    x = np.ascontiguousarray(np.moveaxis(real(x), axis, -1))
    # Dividing by the largest value first keeps the squares of any float64 in range.
    peak = abs(x).max(-1, keepdims=True, initial=0)
    peak[peak == 0] = 1
    norm = np.sqrt((abs(x / peak) ** 2).sum(-1, keepdims=True))
    floor = math.sqrt(epsilon)
    value = np.moveaxis(np.where(norm * peak < floor, x / floor, x / peak / norm), -1, axis)
    return Estimate(value, SUM_ULPS / 2 * precision * abs(value) + math.ulp(0))


@np.errstate(all="ignore")
def batch_norm(x, mean, var, precision, *, epsilon, gamma=1.0, beta=0.0, axis=1):
    values = np.moveaxis(np.atleast_1d(real(x)), axis, -1)
    factor = real(gamma) / np.sqrt(real(var) + epsilon)
    scaled = (values - real(mean)) * factor
    value, magnitude = scaled + real(beta), abs(scaled) + abs(real(beta))
    if isinstance(x, lw.Quantized):
        magnitude += abs(values * factor) / 4  # Dequantizing rounds before the mean is subtracted.
    return Estimate(np.moveaxis(value, -1, axis), 4 * precision * np.moveaxis(magnitude, -1, axis))


def fuse_batch_norm(weights, channel, mean, var, *, epsilon, bias=0.0, gamma=1.0, beta=0.0):
    """`channel` holds each weight's output channel, and broadcasts against the weights."""
    precision = precision_of(weights)
    folded = real(weights) * (real(gamma) / np.sqrt(real(var) + epsilon))[channel]
    return (
        Estimate(folded, 3 * precision * abs(folded)),
        batch_norm(bias, mean, var, precision, epsilon=epsilon, gamma=gamma, beta=beta, axis=0),
    )


@np.errstate(all="ignore")
def activate(x: Estimate, name, parameters, precision):
    def function(x):
        return ACTIVATIONS[name](x, *parameters)

    # An implementation may be exact for an argument that is a few roundings away.
    reach = np.where(np.isfinite(x.value), x.error + 2 * precision * abs(x.value), 0)
    value = function(x.value)
    moved = np.fmax(abs(function(x.value - reach) - value), abs(function(x.value + reach) - value))
    # 1 + erf(x) cancels for negative x, and exponentials may flush subnormal results to zero.
    cancelled = precision * np.minimum(abs(x.value), 10) if name == "gelu" else 0
    flushed = 2.0 ** (-119 if precision == SINGLE else -1012)
    return Estimate(value, np.nan_to_num(moved) + 6 * precision * abs(value) + cancelled + flushed)
