"""Recognises `softmax(query @ key * scale + mask) @ value`.

The scale may instead be on the query or the key, and must depend on no input's data. Nothing else
may use the scores. A query that sees no key gives zeros, where the pieces gave NaN.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from lanewise.graph import views
from lanewise.graph.formulas import nan_to_zero
from lanewise.graph.nodes import Compute, Measure, Net, Node, Value
from lanewise.graph.passes.matching import Match, Named, Piece, made_by, one_of, rewritten
from lanewise.ops.arithmetic import add, divide, multiply
from lanewise.ops.attention import attention
from lanewise.ops.matmul import matmul
from lanewise.ops.softmax import softmax
from lanewise.tensor.info import Quantized, TensorInfo

_FACTORS = "query factor", "key factor", "factor"


def _number(name: str) -> Piece:
    def match(net: Net, value: Value, found: Match) -> Iterator[Match]:
        is_real = isinstance(value.data, int | float | np.ndarray) and np.isrealobj(value.data)
        if (is_real and np.size(value.data) == 1) or value in net.of_shapes:
            yield from found.naming(name, value)

    return match


def _maybe_scaled(piece: Piece, factor: str) -> Piece:
    return one_of(made_by(multiply, piece, _number(factor)), piece)


_PRODUCT = made_by(
    matmul, _maybe_scaled("query", "query factor"), _maybe_scaled("key", "key factor")
)
_SCORES = one_of(made_by(divide, _PRODUCT, _number("divisor")), _maybe_scaled(_PRODUCT, "factor"))
_WEIGHTS = made_by(softmax, one_of(made_by(add, _SCORES, "mask"), _SCORES), axis=Named("axis", -1))
_ATTENTION = made_by(matmul, one_of(made_by(nan_to_zero, _WEIGHTS), _WEIGHTS), "value")


@Compute
def _scale(*numbers: Any, powers: tuple[int, ...], rank: int) -> float:
    """NaN, which attention refuses, unless each is one number."""
    if any(np.size(number) != 1 or np.ndim(number) > rank for number in numbers):
        return np.nan
    with np.errstate(all="ignore"):
        return float(
            np.prod([np.float64(np.ravel(n)[0]) ** p for n, p in zip(numbers, powers, strict=True)])
        )


@Measure
def _rank(value: TensorInfo, *terms: TensorInfo, axis: Any) -> int:
    """Of the scores that `terms` make. It is -1 unless softmax is along their last axis."""
    try:  # Attention would share heads that the pieces refuse.
        np.broadcast_shapes(*(tensor.shape[:-2] for tensor in (value, *terms)))
    except ValueError:
        return -1
    rank = max(len(term.shape) for term in terms)
    return rank if axis in (-1, rank - 1) else -1


def recognise_attention(net: Net) -> Net:
    return rewritten(net, _ATTENTION, _attention)


def _attention(found: Match) -> list[Node]:
    if isinstance(found["key"].data, Quantized):  # Scales per channel cannot be transposed.
        return []
    measured = [found[name] for name in ("value", "query", "key", "mask") if found[name]]
    rank = Node(_rank, {str(n): value for n, value in enumerate(measured)}, {"axis": found["axis"]})
    numbers = {name: found[name] for name in (*_FACTORS, "divisor") if found[name]} or {
        "one": Value(1.0)
    }
    powers = tuple(1 if name in _FACTORS else -1 for name in numbers)
    scale = Node(_scale, numbers, {"powers": powers, "rank": rank.result})
    key = Node(views.transpose_matrices, {"0": found["key"]})
    operands = {name: found[name] for name in ("query", "key", "value", "mask") if found[name]}
    return [
        rank,
        scale,
        key,
        Node(attention, operands | {"key": key.result}, {"scale": scale.result}),
    ]
