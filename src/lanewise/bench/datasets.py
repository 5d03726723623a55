"""Tables of parameters that compose: `*` is the product, `+` concatenates, `zip` pairs up."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import lanewise as lw

Parameters = Mapping[str, object]


@dataclass(frozen=True)
class Dataset:
    """The parameters of each benchmark row. Start one with `column` or `case`."""

    rows: tuple[Parameters, ...]

    def __iter__(self) -> Iterator[Parameters]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __add__(self, other: Dataset) -> Dataset:
        """These rows, then the other's."""
        return Dataset(self.rows + other.rows)

    def __mul__(self, other: Dataset) -> Dataset:
        """Every row here joined with every row there."""
        return Dataset(tuple(_join(*pair) for pair in itertools.product(self, other)))

    def zip(self, other: Dataset) -> Dataset:
        """Each row here joined with the row in the same position there."""
        if len(self) != len(other):
            raise lw.ConfigurationError(
                f"Dataset.zip: needs equal lengths, got {len(self)} and {len(other)}"
            )
        return Dataset(tuple(_join(*pair) for pair in zip(self, other, strict=True)))


def column(name: str, *values: object) -> Dataset:
    """One parameter that takes each of `values` in turn."""
    return Dataset(tuple({name: value} for value in values))


def shapes(*values: tuple[int, ...]) -> Dataset:
    """The column that every fixture has."""
    return column("shape", *values)


def case(**parameters: object) -> Dataset:
    """A single row."""
    return Dataset((parameters,))


def _join(left: Parameters, right: Parameters) -> Parameters:
    if repeated := left.keys() & right.keys():
        raise lw.ConfigurationError(f"Dataset: both sides set {', '.join(sorted(repeated))}")
    return {**left, **right}
