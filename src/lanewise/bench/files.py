"""Writing a file in one step, so that a reader never finds half of it."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import lanewise as lw


def require_writable(option: str, path: Path | None) -> None:
    """Refuse a path before the work starts, rather than after it."""
    if path and not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise lw.ConfigurationError(f"{option} needs a writable folder, got {path}")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete."""
    partial = path.with_name(f".lanewise-{os.getpid()}.partial")
    try:
        try:
            with partial.open("wb") as file:
                yield file
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise lw.Error(f"cannot write {path}: {error.strerror}") from error


def write_json(path: Path, document: object) -> None:
    with replacing(path) as file:
        file.write(json.dumps(document, indent=1).encode() + b"\n")
