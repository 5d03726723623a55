"""Records of 64-bit words, laid out once for both the Python that packs and the code that reads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, Self, overload

from lanewise.lang.builder import Builder
from lanewise.lang.types import I64, Type
from lanewise.lang.values import Operand, Value, as_value

WORD = 8


class Field:
    """`length` words of a record. Reading or setting one traces a load or a store."""

    def __init__(self, type: Type = I64, length: int = 1) -> None:
        self.type, self.length = type, length

    def __set_name__(self, owner: type[Record], name: str) -> None:
        self.offset = owner.size
        owner.size += WORD * self.length
        owner.fields = {**owner.fields, name: self}

    @overload
    def __get__(self, record: None, owner: type) -> Self: ...
    @overload
    def __get__(self, record: Record, owner: type) -> Value: ...
    def __get__(self, record: Record | None, owner: type) -> Self | Value:
        """The word, or the address of the first if there are several."""
        if record is None:
            return self
        address = record.address + self.offset
        return address if self.length > 1 else record.builder.load(self.type, address)

    def __set__(self, record: Record, value: Operand) -> None:
        record.builder.store(record.address + self.offset, as_value(value, self.type))


class Record:
    """The `index`th record of an array at `address`."""

    size: ClassVar[int] = 0
    fields: ClassVar[dict[str, Field]] = {}

    def __init__(self, builder: Builder, address: Value, index: Operand | None = None) -> None:
        self.builder = builder
        self.address = address if index is None else address + index * self.size

    @classmethod
    def pack(cls, **values: int | Sequence[int]) -> list[int]:
        """The words of one record, with zeros for whatever is not given."""
        words = [0] * (cls.size // WORD)
        for name, value in values.items():
            start = cls.fields[name].offset // WORD
            items = [value] if isinstance(value, int) else value
            words[start : start + len(items)] = items
        return words


def word(builder: Builder, address: Value, index: Operand, type: Type = I64) -> Value:
    """Load one of an array of words."""
    return builder.load(type, address + index * WORD)
