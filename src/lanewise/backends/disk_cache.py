"""Compiled objects on disk. Whatever goes wrong here costs a compile and nothing else."""

from __future__ import annotations

import hashlib
import os
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs

LIMIT_BYTES = 64 * 2**20
_SUFFIX = ".lwk"
_DIGEST_BYTES = 32
_BLOCK_BYTES = 4096

COUNTS: Counter[str] = Counter()


def folder() -> Path:
    return Path(os.environ.get("LANEWISE_CACHE_DIR") or platformdirs.user_cache_dir("lanewise"))


def fetch(recipe: str, compile: Callable[[], bytes]) -> bytes:
    """The binary for `recipe`, which must settle everything that `compile` produces."""
    key = hashlib.sha256(recipe.encode()).hexdigest()
    code = read(key)
    if code is None:
        code = compile()
        COUNTS["compiled"] += 1
        write(key, code)
    return code


def read(key: str) -> bytes | None:
    with suppress(OSError):
        path = folder() / (key + _SUFFIX)
        with path.open("rb") as file:
            # This is code that we will run, so nobody else may have been able to write it.
            status = os.fstat(file.fileno())
            if status.st_uid != os.geteuid() or status.st_mode & 0o022:
                return None
            entry = file.read(LIMIT_BYTES)
        code = entry[_DIGEST_BYTES:]
        if entry[:_DIGEST_BYTES] == _digest(key, code):
            with suppress(OSError):
                os.utime(path)
            return code
    return None


def write(key: str, code: bytes) -> None:
    with suppress(OSError):
        home = folder()
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Should this process die first, the draft is evicted like any other entry.
        draft = home / f"{key}.{os.getpid()}.{threading.get_ident()}{_SUFFIX}"
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.write(_digest(key, code) + code)
            draft.replace(home / (key + _SUFFIX))
        finally:
            draft.unlink(missing_ok=True)
        # Keys are hashes, so this lists the folder after one write in sixteen.
        if key.endswith("0"):
            evict()


def entries() -> dict[Path, os.stat_result]:
    found = {}
    with suppress(OSError):
        for path in folder().glob("*" + _SUFFIX):
            with suppress(FileNotFoundError):
                found[path] = path.stat()
    return found


def evict() -> None:
    """Keep the most recently used entries, with room for those written before the next look."""
    room = LIMIT_BYTES * 7 // 8
    for path, status in sorted(entries().items(), key=lambda entry: -entry[1].st_mtime):
        room -= -(-status.st_size // _BLOCK_BYTES) * _BLOCK_BYTES
        if room < 0:
            path.unlink(missing_ok=True)


def _digest(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()
