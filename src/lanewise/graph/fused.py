"""Operators made of several. Each refuses the shapes on which it would differ from them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from lanewise.graph.nodes import Kernel
from lanewise.lang.types import BOOL, Type
from lanewise.lang.values import Value, as_value
from lanewise.ops.activations import Epilogue, require_activation
from lanewise.ops.checks import require_broadcasts
from lanewise.ops.results import working_type
from lanewise.patterns.elements import Role
from lanewise.patterns.tensor import Tensor
from lanewise.patterns.windows import Contract, Window
from lanewise.patterns.work import Feed, Work
from lanewise.tensor.dtypes import DType, Kind, as_dtype
from lanewise.tensor.errors import ConfigurationError

if TYPE_CHECKING:
    from lanewise.graph.walk import Placed


class Step(NamedTuple):
    """`activation(function(*sources))`. A source is the place of an earlier step, or an operand."""

    name: str
    function: Callable[..., Any] | None
    sources: tuple[int | str, ...]
    activation: Any = None


@dataclass(frozen=True)
class WithEpilogue:
    """`base`, then `steps` before its store. Its own value is at place 0.

    Their operands must broadcast to the result's shape.
    """

    base: Kernel
    steps: tuple[Step, ...]

    @property
    def name(self) -> str:
        return "+".join([self.base.name, *(step.name for step in self.steps)])

    def define(self, activation: Any = None, **arguments: Any) -> Work:
        names = {name for step in self.steps for name in step.sources if isinstance(name, str)}
        extras = {name: arguments.pop(name) for name in names}

        def formula(x: Value) -> Value:
            values: dict[int | str, Any] = {name: t.real(x.type) for name, t in extras.items()}
            values[0] = _activated(x, activation)
            for place, (_, function, sources, then) in enumerate(self.steps, 1):
                operands = [values[source] for source in sources]
                value = function(*operands) if function else operands[0]
                if not isinstance(value, Value) or value.type == BOOL:
                    raise ConfigurationError("a step's result is of another type")
                values[place] = _activated(as_value(value, x.type), then)
            last: Value = values[len(self.steps)]
            return last

        work = self.base.define(**arguments, activation=Epilogue.of(formula))
        require_broadcasts(work.results[0].shape, "the result", **extras)
        return work


@dataclass(frozen=True)
class WithScaledInput:
    """`base` on `x * factor`, where the factor broadcasts to the shape of `x`."""

    base: Kernel

    @property
    def name(self) -> str:
        return f"scale+{self.base.name}"

    def define(self, **arguments: Any) -> Work:
        x, factor = arguments.pop("x"), arguments.pop("factor")
        require_broadcasts(x.shape, "x", factor=factor)
        return self.base.define(x=_Scaled(x, factor), **arguments)


class _Scaled(Tensor):
    __slots__ = ("_factor",)

    def __init__(self, x: Tensor, factor: Tensor) -> None:
        super().__init__(x.info, x.buffer)
        self._factor = factor

    def real(self, type: Type) -> Value:
        return super().real(type) * self._factor.real(type)


FIRST = "first "


@dataclass(frozen=True)
class Paired:
    """A convolution whose result, `x` to a depthwise one, is only ever held in part.

    The first one's arguments are those whose names start with `FIRST`.
    """

    first: Kernel
    second: Kernel

    @property
    def name(self) -> str:
        return f"{self.first.name}+{self.second.name}"

    def define(self, **arguments: Any) -> Work:
        names = [name for name in arguments if name.startswith(FIRST)]
        first = self.first.define(**{n.removeprefix(FIRST): arguments.pop(n) for n in names})
        (between,) = first.results
        between.buffer.role, between.buffer.nbytes = Role.SCRATCH, between.info.nbytes
        second = self.second.define(x=between, **arguments)
        match *first.patterns, *second.patterns:
            case Contract() as product, Window() as window if (
                product.shape[1] == window.shape[1] == 1
            ):
                if product.stores[0].target.stride(-1) == between.dtype.itemsize:
                    return Work(second.results, [Feed(product, window)])
        raise ConfigurationError("they are not a channels-last convolution and a depthwise one")


def prefixed(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {FIRST + name: value for name, value in arguments.items()}


def require_like_floats(tensors: Sequence[Placed]) -> None:
    """Otherwise parts would promote, saturate or round where the whole does not."""
    types = {tensor.info.dtype for tensor in tensors if not tensor.weak}
    dtype = as_dtype(types.pop()) if len(types) == 1 else DType.BOOL
    numbers = {tensor.weak for tensor in tensors if tensor.weak} - {dtype, DType.FLOAT32}
    if dtype.kind is not Kind.FLOAT or not all(number.is_whole for number in numbers):
        raise ConfigurationError("only floats of one type are fused")


def _activated(x: Value, activation: Any) -> Any:
    epilogue = require_activation(activation)
    if working_type(*epilogue.parameters).bits > x.type.bits:
        raise ConfigurationError("an activation's parameter is out of the layer's range")
    return epilogue(x)
