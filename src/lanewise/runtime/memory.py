"""Scratch memory that operators share."""

from __future__ import annotations

from lanewise.backends.cpu.native.launcher import Scratch


class MemoryManager:
    """Operators given one manager share its scratch. Concurrent runs each get their own."""

    def __init__(self) -> None:
        self.scratch = Scratch()

    @property
    def peak_bytes(self) -> int:
        """The most scratch that this manager has held at one time."""
        return self.scratch.peak_bytes
