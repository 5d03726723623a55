"""The element types, and which one a mix of them gives."""

from __future__ import annotations

import math
from enum import Enum, IntEnum
from functools import cache, lru_cache
from typing import Any

import numpy as np

from lanewise.tensor.errors import ConfigurationError, shown


class Kind(IntEnum):
    """Families of types. Each can represent the ones before it."""

    BOOL = 0
    INTEGER = 1
    FLOAT = 2
    COMPLEX = 3


class DType(Enum):
    """An element type. Unlike NumPy's, it names bfloat16 without the slow import of ml_dtypes."""

    BOOL = "bool", Kind.BOOL, 1
    UINT8 = "uint8", Kind.INTEGER, 1
    INT8 = "int8", Kind.INTEGER, 1
    UINT16 = "uint16", Kind.INTEGER, 2
    INT16 = "int16", Kind.INTEGER, 2
    UINT32 = "uint32", Kind.INTEGER, 4
    INT32 = "int32", Kind.INTEGER, 4
    UINT64 = "uint64", Kind.INTEGER, 8
    INT64 = "int64", Kind.INTEGER, 8
    FLOAT16 = "float16", Kind.FLOAT, 2
    BFLOAT16 = "bfloat16", Kind.FLOAT, 2
    FLOAT32 = "float32", Kind.FLOAT, 4
    FLOAT64 = "float64", Kind.FLOAT, 8
    COMPLEX64 = "complex64", Kind.COMPLEX, 8
    COMPLEX128 = "complex128", Kind.COMPLEX, 16

    def __init__(self, label: str, kind: Kind, itemsize: int) -> None:
        self.label = label
        self.kind = kind
        self.itemsize = itemsize
        self.is_whole = kind <= Kind.INTEGER
        self.is_signed = label.startswith("int")

    def __str__(self) -> str:
        return self.label

    @property
    def numpy(self) -> np.dtype[Any]:
        if self is DType.BFLOAT16:
            import ml_dtypes  # noqa: F401  (Teaches NumPy the name.)
        return np.dtype(self.label)

    @property
    def bounds(self) -> tuple[int, int]:
        """The least and greatest value of a bool or integer type."""
        if self is DType.BOOL:
            return 0, 1
        bits = 8 * self.itemsize
        return (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if self.is_signed else (0, 2**bits - 1)

    @property
    def fractional(self) -> DType:
        """This type, or for whole numbers the float that results from dividing them."""
        if not self.is_whole:
            return self
        return DType.FLOAT32 if self.itemsize <= 2 else DType.FLOAT64


_BY_LABEL = {dtype.label: dtype for dtype in DType}


@cache
def _from_numpy(dtype: np.dtype[Any]) -> DType:
    return _BY_LABEL[dtype.name]


@lru_cache(maxsize=64)
def is_supported(dtype: np.dtype[Any]) -> bool:
    return dtype.name in _BY_LABEL


def as_dtype(spelling: Any, name: str = "dtype") -> DType:
    """The type that a name, a NumPy type or a PyTorch type stands for."""
    if isinstance(spelling, DType):
        return spelling
    if type(spelling).__module__ == "torch":
        spelling = str(spelling).removeprefix("torch.")
    if isinstance(spelling, str) and spelling in _BY_LABEL:
        return _BY_LABEL[spelling]
    try:
        if spelling is not None:
            return _from_numpy(np.dtype(spelling))
    except (TypeError, ValueError, KeyError, SyntaxError, OverflowError):
        pass
    raise ConfigurationError(
        f"{name} is {shown(spelling)}; it must be one of {', '.join(_BY_LABEL)}"
    )


@cache
def promote(a: DType, b: DType) -> DType:
    """NumPy's promotion, except that whole numbers never widen a float."""
    if a is b:
        return a
    if a.is_whole != b.is_whole:
        return b if a.is_whole else a
    a, b = (DType.FLOAT32 if dtype is DType.BFLOAT16 else dtype for dtype in (a, b))
    return as_dtype(np.promote_types(a.numpy, b.numpy))


def promote_with_scalar(dtype: DType, scalar: Kind) -> DType:
    """The type of a tensor combined with a Python number, which has a kind but no width."""
    if scalar <= dtype.kind:
        return dtype
    if scalar is Kind.INTEGER:
        return DType.INT64
    if scalar is Kind.FLOAT:
        return dtype.fractional
    return promote(dtype.fractional, DType.COMPLEX64)


SINGLE_RANGE = 2.0**-126, float(np.finfo(np.float32).max)
_SCALAR_INTEGERS = DType.UINT8, DType.INT16, DType.INT32, DType.INT64, DType.UINT64


def scalar_dtype(number: complex, name: str = "a number") -> DType:
    """The narrowest type whose range suits a Python number, of the few that get kernels."""
    if isinstance(number, int):
        for dtype in _SCALAR_INTEGERS:
            if dtype.bounds[0] <= number <= dtype.bounds[1]:
                return dtype
        raise ConfigurationError(f"{name} is {shown(number)}; an integer must fit in 64 bits")
    low, high = SINGLE_RANGE
    single = all(
        low <= abs(part) <= high or part == 0 or not math.isfinite(part)
        for part in (number.real, number.imag)
    )
    if isinstance(number, complex):
        return DType.COMPLEX64 if single else DType.COMPLEX128
    return DType.FLOAT32 if single else DType.FLOAT64
