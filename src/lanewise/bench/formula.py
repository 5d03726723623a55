"""A row written in PyTorch, for whichever device its tensors are put on."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Formula:
    """`function(*operands)`, with each NumPy array among the operands replaced by a tensor.

    If the result's axes are not in the reference's order, `read` moves them, which is not timed.
    """

    name: str
    function: Callable[..., object]
    operands: tuple[object, ...]
    read: Callable[[Any], object] = lambda result: result
