"""ONNX's types and tensors, as NumPy's."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper, numpy_helper

from lanewise.tensor.errors import ModelError, shown
from lanewise.tensor.intake import Array

Type: TypeAlias = np.dtype[Any]

_MOST_AXES = 8
_NAMES = {code: name.lower() for name, code in TensorProto.DataType.items()}
_SUPPORTED = {"bool", "float16", "bfloat16", "float", "double"} | {
    f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)
}


def type_of(code: int) -> Type:
    if _NAMES.get(code) not in _SUPPORTED:
        raise ModelError(f"the type {_NAMES.get(code, code)} is not supported")
    dtype: Type = helper.tensor_dtype_to_np_dtype(code)
    return dtype


@cache
def type_name(dtype: Type) -> str:
    """As schemas and ONNX Runtime spell it."""
    return f"tensor({_NAMES[helper.np_dtype_to_tensor_dtype(dtype)]})"


def is_float(dtype: Type) -> bool:
    return dtype.kind not in "biu"  # NumPy has no kind for bfloat16.


def declared_type(value: ValueInfoProto) -> Type | None:
    if (kind := value.type.WhichOneof("value")) not in (None, "tensor_type"):
        raise ModelError(f"its {kind} is not supported; it must be a dense tensor")
    return type_of(code) if (code := value.type.tensor_type.elem_type) else None


def declared_shape(value: ValueInfoProto) -> list[int | str | None] | None:
    if not value.type.tensor_type.HasField("shape"):
        return None
    sizes = value.type.tensor_type.shape.dim
    _require_rank(len(sizes))
    return [
        size.dim_value
        if size.HasField("dim_value") and size.dim_value >= 0
        else size.dim_param or None
        for size in sizes
    ]


class Reader:
    """Reads the tensors of the model at `path`. `reserve` hears of their bytes beforehand."""

    def __init__(self, path: Path | None, reserve: Callable[[int], None]) -> None:
        self._path, self._reserve = path, reserve

    def array(self, tensor: TensorProto) -> Array:
        dtype, shape = type_of(tensor.data_type), tuple(tensor.dims)
        _require_rank(len(shape))
        if min(shape, default=0) < 0:
            raise ModelError(f"its shape {shape} has a negative size")
        self._reserve(math.prod(shape) * dtype.itemsize)
        try:
            if tensor.data_location == TensorProto.EXTERNAL:
                return self._external(tensor, dtype, math.prod(shape)).reshape(shape)
            array: Array = numpy_helper.to_array(tensor)
        except (ValueError, OverflowError) as error:
            raise ModelError(f"its data are not those of {dtype} of shape {shape}") from error
        return array

    def _external(self, tensor: TensorProto, dtype: Type, count: int) -> Array:
        fields = {entry.key: entry.value for entry in tensor.external_data}
        location = fields.get("location", "")
        offset, length = int(fields.get("offset", 0)), count * dtype.itemsize
        try:
            file = self._inside(location)
            if int(fields.get("length", length)) != length:
                raise ModelError(f"its external data are not {length} bytes long")
            if not 0 <= offset <= file.stat().st_size - length:
                raise ModelError(f"its external data pass the end of {shown(location)}")
            return np.fromfile(file, dtype, count, offset=offset)
        except (OSError, RuntimeError, TypeError) as error:
            raise ModelError(f"its external data in {shown(location)} cannot be read") from error

    def _inside(self, location: str) -> Path:
        if self._path is None:
            raise ModelError("its data are in another file, so load the model by its path")
        file = (self._path.parent / location).resolve()
        # Download caches link a model and its data to one other folder, which is as much its own.
        folders = self._path.parent.resolve(), self._path.resolve().parent
        if not any(map(file.is_relative_to, folders)):
            raise ModelError(f"its external data {shown(location)} are outside the model's folder")
        if not file.is_file():
            raise ModelError(f"there is no file {shown(location)} with its external data")
        return file


def _require_rank(rank: int) -> None:
    if rank > _MOST_AXES:
        raise ModelError(f"it has {rank} axes; the most is {_MOST_AXES}")
