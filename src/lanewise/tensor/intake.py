"""Turns whatever the caller holds into a NumPy array, without a copy wherever it has memory."""

from __future__ import annotations

import sys
from typing import Any, TypeAlias

import numpy as np

from lanewise.tensor.dtypes import DType, as_dtype, is_supported
from lanewise.tensor.errors import ConfigurationError, refusal

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]


def as_array(value: Any, name: str, *, writable: bool = False) -> Array:
    """`value` as a plain array of a supported type. A `writable` one always shares its memory."""
    try:
        array = _share(value, writable)
    except (TypeError, ValueError, RuntimeError, BufferError, OverflowError) as error:
        cause = str(error).partition("\n")[0]
        need = "an array that can be written in place" if writable else f"an array ({cause})"
        raise refusal(name, value, need) from error
    if not is_supported(array.dtype):
        if array.dtype.hasobject and not isinstance(value, np.ndarray):
            raise refusal(name, value, "an array of numbers")
        as_dtype(array.dtype, f"{name}'s dtype")  # Raises, with the types that would do.
    if writable and not array.flags.writeable:
        raise ConfigurationError(f"{name} is read-only; it must be writable")
    return array


def _share(value: Any, writable: bool) -> Array:
    if type(value) is np.ndarray:
        return value
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        if not value.is_cpu:
            raise ValueError(f"it is on {value.device}")
        if value.dtype is not torch.bfloat16:
            # `force` detaches, and resolves a lazy negation or conjugation into a copy.
            array: Array = value.detach().numpy() if writable else value.numpy(force=True)
            return array
        tensor = value.detach() if writable else value.detach().resolve_neg()
        return np.asarray(tensor.view(torch.int16).numpy()).view(DType.BFLOAT16.numpy)
    # NumPy's DLPack import knows no bfloat16, so its own protocol goes first.
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return np.from_dlpack(value)
    return np.asarray(value, copy=False if writable else None)
