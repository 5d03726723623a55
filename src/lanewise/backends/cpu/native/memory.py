"""Python-owned memory for native code to read."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lanewise.backends.cpu.host import CACHE_LINE
from lanewise.lang.records import WORD
from lanewise.tensor.intake import Array


def address_of(array: Array) -> int:
    return int(array.__array_interface__["data"][0])


def words(values: Sequence[int]) -> Array:
    return np.array(values, np.int64)


def aligned_bytes(count: int) -> Array:
    """Zeros that start on a cache line."""
    padded = np.zeros(count + CACHE_LINE, np.uint8)
    return padded[-address_of(padded) % CACHE_LINE :][:count]


def aligned_words(count: int) -> Array:
    return aligned_bytes(count * WORD).view(np.int64)
