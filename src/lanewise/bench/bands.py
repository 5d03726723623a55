"""The size classes that results are grouped by."""

from __future__ import annotations

from enum import StrEnum


class Band(StrEnum):
    """A range of sizes of a row's main tensor, named for what limits the speed there."""

    TINY = "tiny"  # nothing but the cost of a call
    SMALL = "small"  # the first-level cache
    MEDIUM = "medium"  # the second-level cache
    LARGE = "large"  # the last-level cache, then memory
    OTHER = "other"  # between or beyond these

    @staticmethod
    def of(size: int) -> Band:
        """The band that a tensor of `size` bytes falls in."""
        return next(
            (band for band, (low, high) in _BYTES.items() if low <= size <= high), Band.OTHER
        )


_BYTES = {
    Band.TINY: (0, 256),
    Band.SMALL: (4_000, 16 << 10),
    Band.MEDIUM: (750_000, 1_500_000),
    Band.LARGE: (5_000_000, 200 << 20),
}
