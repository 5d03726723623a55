"""Gathers all that is wrong with a model, so that one error can tell of it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from lanewise.tensor.errors import ModelError, shown

_MOST_FAULTS = 40


class Problems:
    def __init__(self) -> None:
        self._operators: dict[str, None] = {}
        self._faults: dict[tuple[str, str], str] = {}

    def unsupported(self, domain: str, operator: str) -> None:
        self._operators[shown(operator) + (f" of {shown(domain)}" if domain else "")] = None

    @contextmanager
    def noting(self, kind: str, name: str) -> Iterator[None]:
        """Note a refusal and carry on. Of those that are alike, only the first is named."""
        try:
            yield
        except (ModelError, ValueError, TypeError, IndexError, ArithmeticError) as error:
            self._faults.setdefault((kind, str(error)), name)

    def report(self, *fatal: str) -> None:
        lines = [f"{kind} {shown(name)}: {text}" for (kind, text), name in self._faults.items()]
        if len(lines) > _MOST_FAULTS:
            kinds = dict.fromkeys(kind for kind, _ in list(self._faults)[_MOST_FAULTS:])
            lines[_MOST_FAULTS:] = [f"and {len(lines) - _MOST_FAULTS} more: {', '.join(kinds)}"]
        if self._operators:
            lines.insert(0, f"unsupported operators: {', '.join(self._operators)}")
        if lines or fatal:
            raise ModelError("\n  ".join(["the model cannot be run:", *fatal, *lines]))
