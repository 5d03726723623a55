"""The residual and activation that follow a layer, in the reference's and each peer's terms."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lanewise.bench.calls import Call
from lanewise.bench.expected import Expected, expect


@dataclass(frozen=True)
class _Activation:
    formula: Callable[[NDArray[Any]], Any]
    in_place: str | None
    """Its name in PyTorch."""
    onednn: str
    onnx: tuple[str, ...]


_ACTIVATIONS = {
    None: _Activation(lambda y: y, None, "none", ()),
    "relu": _Activation(lambda y: y.clip(0, None), "relu_", "relu", ("Relu({0})",)),
    "sigmoid": _Activation(
        lambda y: 1 / (1 + np.exp(-y)), "sigmoid_", "sigmoid", ("Sigmoid({0})",)
    ),
    "silu": _Activation(
        lambda y: y / (1 + np.exp(-y)), "silu_", "swish", ("Sigmoid({0})", "Mul({1}, {0})")
    ),
    "hard_sigmoid": _Activation(
        lambda y: (y + 3).clip(0, 6) / 6,
        "hardsigmoid_",
        "hardsigmoid",
        (f"HardSigmoid<alpha={1 / 6}, beta=0.5>({{0}})",),
    ),
    "hard_swish": _Activation(
        lambda y: y * (y + 3).clip(0, 6) / 6, "hardswish_", "hardswish", ("HardSwish({0})",)
    ),
    "gelu": _Activation(
        lambda y: y * np.vectorize(math.erfc)(-y / math.sqrt(2)) / 2,
        "gelu_",
        "gelu",
        ("Gelu({0})",),
    ),
}


@dataclass(frozen=True)
class Epilogue:
    """`activation(y + residual)`."""

    activation: str | None
    residual: NDArray[Any] | None

    @property
    def operands(self) -> dict[str, NDArray[Any]]:
        return {} if self.residual is None else {"residual": self.residual}

    def expect(
        self, y: NDArray[Any], like: NDArray[Any], tolerance: float | None = None
    ) -> Expected:
        def formula(*terms: NDArray[Any]) -> Any:
            return _ACTIVATIONS[self.activation].formula(np.sum(terms, axis=0))

        return expect(formula, y, *self.operands.values(), like=like, tolerance=tolerance)

    def after(self, call: Call, residual: object) -> Call:
        """Finish the result of a PyTorch call in place. `residual` is the tensor, or None."""
        import torch

        if residual is not None:
            call = Call(torch.Tensor.add_, call, residual)
        if name := _ACTIVATIONS[self.activation].in_place:
            # The function in `torch.ops` takes microseconds longer to call than its binding.
            call = Call(getattr(torch, name, None) or getattr(torch._C._nn, name), call)
        return call

    @property
    def onednn(self) -> tuple[str, list[float], str]:
        """The activation, its scalars and its algorithm, for PyTorch's oneDNN operators."""
        return _ACTIVATIONS[self.activation].onednn, [], "none" if self.activation == "gelu" else ""

    @property
    def onnx(self) -> list[str]:
        """Steps of a `chain`."""
        add = [] if self.residual is None else ["Add({0}, residual)"]
        return [*add, *_ACTIVATIONS[self.activation].onnx]
