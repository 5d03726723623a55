"""Scaled dot-product attention."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from lanewise.lang.math import exp_of_negative
from lanewise.lang.traverse import rewrite
from lanewise.lang.types import U8
from lanewise.lang.values import Value, maximum, select
from lanewise.ops.checks import require_bool, require_broadcasts, require_not_complex, require_real
from lanewise.ops.matmul import as_left, as_right
from lanewise.ops.results import promoted, result_for, working_type
from lanewise.ops.softmax import row_sum
from lanewise.patterns.elements import (
    Element,
    Parameter,
    Store,
    constant,
    from_roots,
    reindex_stores,
    reindexed,
    roots,
    scratch,
)
from lanewise.patterns.folds import MAXIMUM, Accumulated, PerRow, fold
from lanewise.patterns.tensor import Tensor
from lanewise.patterns.windows import Contract
from lanewise.patterns.work import Chain, Reduce, Rows, Work
from lanewise.runtime.operator import Operator
from lanewise.tensor.dtypes import DType
from lanewise.tensor.errors import ConfigurationError, refusal
from lanewise.tensor.quantization import Quantization

# Causal queries go in sections, each of which leaves out the keys that none of it can see.
_MOST_SECTIONS, _SHORTEST_SECTION, _SECTION_MULTIPLE = 6, 128, 64


@Operator
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    mask: Tensor | None = None,
    causal: bool = False,
    scale: float | None = None,
    dtype: Any = None,
    quantization: Quantization | None = None,
    out: Tensor | None = None,
) -> Work:
    """`softmax(query @ key.T * scale + mask) @ value`, a few rows of scores at a time.

    Tensors are (..., heads, length, features), and several query heads may share one of `key`'s. A
    bool `mask` is True where a query may look. A query that sees no key gives zeros.
    """
    require_not_complex(query=query, key=key, value=value, mask=mask)
    batches, sharing = _batches(query, key, value)
    (queries, depth), (keys, features) = query.shape[-2:], value.shape[-2:]
    require_broadcasts((*batches, queries, keys), "the scores", mask=mask)
    if mask and mask.is_whole and mask.dtype is not DType.BOOL:
        raise ConfigurationError(f"mask is {mask.dtype}; it must be bool, or floats to add")
    factor = max(depth, 1) ** -0.5 if scale is None else require_real("scale", scale)
    if math.isinf(factor):
        raise refusal("scale", scale, "finite")
    causal = require_bool("causal", causal)
    shape = (*batches, queries, features)
    result = result_for(
        [query], shape, promoted(query, key, value).fractional,
        out=out, dtype=dtype, quantization=quantization, order=range(len(shape)),
    )  # fmt: skip
    type = working_type(query, key, value, mask, result, factor)

    score = Accumulated(type) * Parameter(type, factor)
    if mask:
        is_bool = mask.dtype is DType.BOOL
        score = select(mask.stored() != 0, score, -math.inf) if is_bool else score + mask.real(type)
    if causal:
        score = select(_lower_triangle(queries, keys) != 0, score, -math.inf)

    # Heads are split into the groups that share a key, and the places within a group.
    heads = (batches[-1] // sharing, sharing) if batches else (1, 1)
    leading, rank = (*batches[:-1], *heads), len(batches[:-1]) + 4

    def chain(first: int, count: int, seen: int) -> Chain:
        def of_queries(element: Element) -> Element:
            return element.split(-3, heads).sliced(-2, first, count)

        def of_keys(element: Element) -> Element:
            has_all_heads = element.extent(-3) == math.prod(heads)
            return element.split(-3, heads if has_all_heads else (heads[0], 1)).sliced(-2, 0, seen)

        rows = (*leading, count)
        scores, totals = scratch(type, (*rows, seen)), scratch(type, (*rows, 1))
        scoring = Contract(
            scores.shape,
            reindexed(query.real(type), lambda e: as_left(rank)(of_queries(e))),
            reindexed(key.real(type), lambda e: as_right(rank, transposed=True)(of_keys(e))),
            depth,
            [Store(scores, reindexed(score, lambda e: of_queries(e).sliced(-1, 0, seen)))],
        )
        # `totals` is already in the chain's axes, so it goes in after the rest is viewed.
        total, inverse = Accumulated(type), Accumulated(type)
        stores = reindex_stores(result.store(total * inverse), of_queries)
        mixing = Contract(
            (*rows, features),
            as_left(rank)(scores),
            reindexed(value.real(type), lambda e: as_right(rank)(of_keys(e))),
            seen,
            from_roots(rewrite(roots(stores), given={inverse: totals})),
        )
        weighing = Rows(scores.shape, (-1,), [Store(scores, _weight(scores))])
        # The greatest weight is 1, so only a query that sees no key has a smaller total.
        adding = Reduce(scores.shape, (-1,), [Store(totals, 1 / maximum(row_sum(scores), 1))])
        return Chain(rows, [scoring, weighing, adding, mixing], [scores, totals])

    return Work([result], [chain(*section) for section in _sections(queries, keys, causal)])


def _weight(score: Value) -> Value:
    (greatest,) = fold(MAXIMUM, score)
    return exp_of_negative(score - PerRow(select(greatest == -math.inf, 0, greatest)))


def _sections(queries: int, keys: int, causal: bool) -> Iterator[tuple[int, int, int]]:
    """The first query of each, how many it has, and how many keys they see."""
    if not causal:
        yield 0, queries, keys
        return
    length = max(-(-queries // _MOST_SECTIONS), _SHORTEST_SECTION)
    length += -length % _SECTION_MULTIPLE
    for first in range(0, max(queries, 1), length):
        count = min(length, queries - first)
        yield first, count, min(first + count, keys)


def _lower_triangle(rows: int, columns: int) -> Element:
    """Each row is the one below it moved by a column, so all are views of one vector."""
    diagonals = constant(np.repeat(np.array([1, 0], np.uint8), [rows, columns]), U8)
    return diagonals.view((rows, columns), (-1, 1), skip=rows - 1)


def _batches(query: Tensor, key: Tensor, value: Tensor) -> tuple[tuple[int, ...], int]:
    """The result's leading axes, and how many query heads share a head of `key`."""
    shapes = f"query of shape {query.shape}, key of {key.shape} and value of {value.shape}"
    if min(query.rank, key.rank, value.rank) < 2:
        raise ConfigurationError(f"{shapes} each need a length and features")
    if query.shape[-1] != key.shape[-1] or key.shape[-2] != value.shape[-2]:
        raise ConfigurationError(
            f"{shapes} do not fit: key needs query's features and value's length"
        )
    try:
        shared = np.broadcast_shapes(key.shape[:-2], value.shape[:-2])
        heads, shared_heads = (math.prod(shape[-1:]) for shape in (query.shape[:-2], shared))
        if 1 < shared_heads < heads and heads % shared_heads == 0:
            return np.broadcast_shapes(query.shape[:-2], (*shared[:-1], 1)), heads // shared_heads
        return np.broadcast_shapes(query.shape[:-2], shared), 1
    except ValueError:
        raise ConfigurationError(f"the leading axes of {shapes} do not broadcast") from None
