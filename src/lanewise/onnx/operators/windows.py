"""What convolutions and poolings share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from lanewise.graph.graph import Symbol
from lanewise.graph.nodes import Measure
from lanewise.onnx.registry import Context
from lanewise.runtime.operator import Operator
from lanewise.tensor.errors import ModelError, refusal
from lanewise.tensor.info import TensorInfo


def padding_for(
    node: Context,
    x: Symbol,
    auto_pad: str,
    pads: Sequence[int],
    taps: Callable[[], Any],
    strides: Sequence[int],
    dilations: Sequence[int],
) -> Any:
    """`taps` is called for the window's sizes, if they are needed."""
    require_one_padding(auto_pad, pads)
    if auto_pad == "SAME_UPPER":
        return "same"
    if auto_pad == "SAME_LOWER":
        return node.apply(_extra_first, x, taps=taps(), strides=strides, dilations=dilations)
    return paired(per_axis("pads", pads, 2 * len(strides), 0))


def require_one_padding(auto_pad: str, pads: Sequence[int]) -> None:
    if auto_pad not in ("", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise refusal("auto_pad", auto_pad, "NOTSET, VALID, SAME_UPPER or SAME_LOWER")
    if auto_pad not in ("", "NOTSET") and any(pads):
        raise ModelError("it has both auto_pad and pads")


def per_axis(name: str, numbers: Sequence[int], length: int, default: int) -> tuple[int, ...]:
    """Our operators would give a list of another length a meaning of their own."""
    if numbers and len(numbers) != length:
        raise refusal(name, numbers, f"{length} numbers")
    return tuple(numbers) or (default,) * length


def paired(pads: Sequence[int]) -> tuple[int, ...]:
    """From all the befores and then all the afters, to each axis's before and after."""
    rank = len(pads) // 2
    return tuple(n for pair in zip(pads[:rank], pads[rank:], strict=True) for n in pair)


def of_rank(operators: Sequence[Operator], rank: int) -> Operator:
    if not 1 <= rank <= len(operators):
        raise ModelError(f"{rank} spatial axes are not supported")
    return operators[rank - 1]


@Measure
def _extra_first(
    x: TensorInfo, taps: Sequence[int], strides: Sequence[int], dilations: Sequence[int]
) -> tuple[int, ...]:
    padding: list[int] = []
    for size, count, stride, dilation in zip(x.shape[2:], taps, strides, dilations, strict=True):
        total = max((-(-size // stride) - 1) * stride + (count - 1) * dilation + 1 - size, 0)
        padding += total - total // 2, total // 2
    return tuple(padding)
