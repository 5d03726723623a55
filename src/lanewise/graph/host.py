"""Evaluates a node at once, on data that are known: constants, and the arithmetic of shapes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from lanewise.graph.nodes import Measure, Node, View
from lanewise.ops.movement import Guarded
from lanewise.patterns.elements import Role
from lanewise.runtime.arguments import describe
from lanewise.runtime.operator import Operator
from lanewise.tensor.errors import ConfigurationError, shown

# Of one tensor, or of all that a run holds at one time.
MOST_BYTES = 2**34
# Only with these options can a result have more elements than its operands' sizes multiplied.
_ENLARGING = frozenset({"widths", "padding", "stride", "dilation"})


def evaluate(
    node: Node, operands: Mapping[str, Any], options: Mapping[str, Any]
) -> tuple[Any, ...]:
    function, data = node.function, list(operands.values())
    if isinstance(function, Operator):
        most = math.prod(extent or 1 for array in data for extent in np.shape(array))
        if most > MOST_BYTES // 16 or not _ENLARGING.isdisjoint(options):
            tensors = {
                name: describe(array, name, Role.OPERAND) for name, array in operands.items()
            }
            require_room(sum(t.info.nbytes for t in function.define(**tensors, **options).results))
        results = function(**operands, **options)
        if isinstance(function, Guarded) and results[-1]:
            raise ConfigurationError(function.fault)
        return results if isinstance(results, tuple) else (results,)
    call = function.function  # type: ignore[union-attr]
    if isinstance(function, Measure):
        return (call(*(describe(item, "x", Role.OPERAND).info for item in data), **options),)
    if isinstance(function, View):
        try:
            return (call(np.asarray(*data), **options),)
        except ValueError:
            require_room(np.asarray(*data).nbytes)
            return (call(np.array(*data, order="C"), **options),)
    if function.name == "concatenate":
        require_room(sum(np.asarray(array).nbytes for array in data))
    return (call(*data, **options),)


def require_room(count: int, subject: str = "it") -> None:
    if count > MOST_BYTES:
        raise ConfigurationError(
            f"{subject} needs {count >> 30} GiB of memory; the most is {MOST_BYTES >> 30}"
        )


@contextmanager
def blaming(node: Node) -> Iterator[None]:
    """Name the node in any refusal, whether ours or NumPy's."""
    try:
        yield
    except (ValueError, TypeError, IndexError, ArithmeticError) as error:
        raise blame(node, error) from error


def blame(node: Node, error: Exception) -> ConfigurationError:
    return ConfigurationError(f"node {shown(node.name)} ({node.function.name}): {error}")
