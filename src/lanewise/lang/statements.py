"""The statements of a kernel: structured control flow, memory and calls."""

from __future__ import annotations

from enum import StrEnum, auto
from typing import NamedTuple, TypeAlias

from lanewise.lang.types import Type
from lanewise.lang.values import Value


class Register(Value):
    """A value that a statement produces."""

    __slots__ = ()


class Slot:
    """The storage of a mutable variable."""

    __slots__ = ("type",)

    def __init__(self, type: Type) -> None:
        self.type = type


class Primitive(StrEnum):
    """Operations with side effects. The atomic ones order memory around them."""

    ATOMIC_LOAD = auto()  # address
    ATOMIC_STORE = auto()  # address, value
    ATOMIC_ADD = auto()  # address, amount; gives the old value
    COMPARE_SWAP = auto()  # address, expected, new; gives whether it swapped
    PREFETCH = auto()  # address, which need not be valid
    PREFETCH_FAR = auto()  # Likewise, but only as far as the second-level cache.
    STORE_FENCE = auto()  # Makes streaming stores visible to other threads.
    PAUSE = auto()  # One turn of a spin loop.
    GET_FLOAT_MODE = auto()
    SET_FLOAT_MODE = auto()  # mode
    # Only on a GPU, where the threads of a work-group share what a kernel allocates.
    GROUP_NUMBER = auto()
    THREAD_NUMBER = auto()  # Within the group.
    BARRIER = auto()  # Every thread of the group must reach it.


class Define(NamedTuple):
    """Computes an expression whose operands are all defined."""

    result: Value


class Allocate(NamedTuple):
    """Stack memory, aligned to a cache line, that lasts until the function returns."""

    result: Register
    size: int


class Read(NamedTuple):
    result: Register
    slot: Slot


class Assign(NamedTuple):
    slot: Slot
    value: Value


class Load(NamedTuple):
    """With `active`, only that many leading lanes touch memory; the others hold anything."""

    result: Register
    address: Value
    active: Value | None


class Store(NamedTuple):
    """A store with a `streaming` alignment bypasses the cache, and must be so aligned."""

    address: Value
    value: Value
    active: Value | None
    streaming: int | None


class Call(NamedTuple):
    """Calls a C function, by its name in the process or by its address."""

    result: Register | None
    callee: str | Value
    arguments: tuple[Value, ...]


class Effect(NamedTuple):
    result: Register | None
    primitive: Primitive
    arguments: tuple[Value, ...]


class If(NamedTuple):
    condition: Value
    then: Block
    otherwise: Block


class Loop(NamedTuple):
    """Runs `body` for `counter` in `range(start, stop, step)`."""

    counter: Register
    start: Value
    stop: Value
    step: Value
    body: Block


class Forever(NamedTuple):
    body: Block


class Break(NamedTuple):
    """Leaves the innermost loop."""


class Return(NamedTuple):
    value: Value | None


Statement: TypeAlias = (Define | Allocate | Read | Assign | Load | Store | Call | Effect) | (
    If | Loop | Forever | Break | Return
)
Block: TypeAlias = list[Statement]


class Function(NamedTuple):
    name: str
    parameters: tuple[Register, ...]
    returns: Type | None
    body: Block
