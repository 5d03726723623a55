"""Calls held as data, so that a timing loop can make them with nothing in between.

The fastest rows take 0.1 us. A lambda around the call would add a third to that.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any


class Call:
    """`function(*args, **kwargs)`, not yet made. An argument may itself be a `Call`."""

    def __init__(self, function: Callable[..., object], /, *args: object, **kwargs: object) -> None:
        self.function = function
        self.args = args
        self.kwargs = kwargs

    def source(self, bind: Callable[[object], str]) -> str:
        """This call as a Python expression over the variable names that `bind` gives out."""

        def argument(value: object) -> str:
            return value.source(bind) if isinstance(value, Call) else bind(value)

        positional = [argument(value) for value in self.args]
        named = [f"{name}={argument(value)}" for name, value in self.kwargs.items()]
        return f"{bind(self.function)}({', '.join(positional + named)})"


class Way:
    """One way to compute a row's result: a sequence of calls, all of which are timed.

    The result is what the last call returns. If it is somewhere else, `read` fetches it, given
    that return value; reading is not timed.
    """

    def __init__(
        self, *calls: Call, name: str = "", read: Callable[[Any], object] = lambda last: last
    ) -> None:
        self.name = name or ", ".join(getattr(call.function, "__name__", "?") for call in calls)
        self.repeat = _compile(calls)
        self._read = read

    def result(self, sync: Callable[[], None]) -> object:
        """Make the calls once, wait for them with `sync`, and fetch what they computed."""
        last = self.repeat(1)
        sync()
        return self._read(last)


def _compile(calls: tuple[Call, ...]) -> Callable[[int], object]:
    """A function that makes `calls` a given number of times, with every operand in a local."""
    values: list[object] = []

    def bind(value: object) -> str:
        values.append(value)
        return f"v{len(values) - 1}"

    statements = [call.source(bind) for call in calls]
    *leading, last = statements
    # Only the last pass keeps its result, so one that allocates has freed the one before.
    source = "\n".join(
        [
            "def repeat(count):",
            f"    {', '.join(f'v{index}' for index in range(len(values)))}, = values",
            "    for _ in passes(None, count - 1):",
            *(f"        {statement}" for statement in statements),
            *(f"    {statement}" for statement in leading),
            f"    return {last}",
        ]
    )
    functions: dict[str, Callable[[int], object]] = {}
    exec(source, {"values": values, "passes": itertools.repeat}, functions)
    return functions["repeat"]
