"""How the command line prints."""

from collections.abc import Sequence

from rich.console import Console

# A file or a pipe has no width, and a table's rows are easier to search unwrapped.
_UNLIMITED_WIDTH = 1000


def plain_console(*, stderr: bool = False) -> Console:
    """A console that prints every string as it is: names and paths are users' text, not markup."""
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _UNLIMITED_WIDTH
    return console


def printable(text: str) -> str:
    """A model's own text, with whatever could steer a terminal spelt out."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def format_shape(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape)) or "scalar"


def format_bytes(count: int) -> str:
    return _scaled(count, ("B", "KB", "MB", "GB"))


def format_seconds(seconds: float) -> str:
    return _scaled(seconds * 1e9, ("ns", "us", "ms", "s"))


def format_ratio(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}x"


def format_share(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"


def _scaled(value: float, units: tuple[str, ...]) -> str:
    for unit in units[:-1]:
        if round(value) < 1000:
            return f"{value:.3g} {unit}"
        value /= 1000
    return f"{value:.3g} {units[-1]}"
