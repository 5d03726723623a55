"""An operator that is checked and compiled for one set of descriptions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lanewise.backends.cpu.native.results import handler_for
from lanewise.patterns.elements import Role
from lanewise.patterns.work import Work
from lanewise.runtime.arguments import Arguments, Signature, describe
from lanewise.runtime.dispatch import Dispatcher
from lanewise.runtime.plan import Plan
from lanewise.tensor.errors import ConfigurationError
from lanewise.tensor.info import TensorInfo, dense_like, results_given

# Ways to spell the call, times layouts of its tensors.
_MOST_CASES = 16


class ConfiguredOperator:
    """Holds none of the caller's tensors, so one serves many buffers and threads at once.

    `run` takes the operands as the call does, and `out=`. `outputs` describes each result, and
    `workspace` is the scratch that one run needs, in bytes.
    """

    def __init__(
        self, name: str, definition: Callable[..., Work], signature: Signature, plan: Plan
    ) -> None:
        self._name, self._definition, self._plan = name, definition, plan
        self._operand_names = signature.operands
        self.outputs: tuple[TensorInfo, ...] = tuple(result.info for result in plan.results)
        self.workspace: int = plan.executable.workspace
        plan.executable.reserve_workspace()
        for output in self.outputs:
            handler_for(output)  # Compiles the recycler now, if a run will need it.

        parameters = [
            signature.parameters[operand]
            for operand in signature.operands
            if operand in plan.operands or plan.arguments.get(operand) is None
        ]
        run_signature = Signature([*parameters, signature.parameters["out"]])
        dispatcher = Dispatcher(name, run_signature, self._plan_for)
        self.run: Callable[..., Any] = dispatcher.go_native(1, _MOST_CASES)

    def __repr__(self) -> str:
        operands = ", ".join(f"{name}: {t.info}" for name, t in self._plan.operands.items())
        return f"<configured {self._name}({operands})>"

    def _plan_for(self, arguments: Arguments) -> Plan:
        """The configured plan, or for other strides or another kind of scalar, its equal."""
        plan, is_same = self._plan, True
        for name in self._operand_names:
            value, expected = arguments.get(name), plan.operands.get(name)
            if value is None and expected is None:
                continue
            if value is None or expected is None:
                raise ConfigurationError(
                    f"{name} is {'missing' if expected else 'given'}, "
                    f"but it was configured {'with' if expected else 'without'} one"
                )
            tensor = describe(value, name, Role.OPERAND)
            if not (tensor.shape == expected.shape and (tensor.weak or expected.weak)):
                _require_same(name, tensor.info, expected.info)
            is_same &= (tensor.info, tensor.weak) == (expected.info, expected.weak)
            is_same &= _strides(tensor.info) == _strides(expected.info)

        outs = results_given(arguments.get("out"), len(self.outputs))
        layouts = []
        for value, result in zip(outs, plan.results, strict=True):
            # A new result is dense, whatever the strides of the `out` that was configured.
            info = (
                dense_like(result.info)
                if value is None
                else describe(value, "out", Role.RESULT).info
            )
            _require_same("out", info, result.info)
            is_same &= _strides(info) == _strides(result.info)
            layouts.append(info)
        if is_same:
            return plan

        operands = plan.arguments | {name: arguments[name] for name in plan.operands}
        if plan.arguments["out"] is None:
            # Another kind of scalar may change the result's type, which is an error like any other.
            for result, output in zip(self._replan(operands).results, self.outputs, strict=True):
                _require_same("with these operands the result", result.info, output)
        return self._replan(operands | {"out": tuple(layouts) if len(layouts) > 1 else layouts[0]})

    def _replan(self, arguments: Arguments) -> Plan:
        return Plan(self._definition, self._operand_names, arguments, self._plan.settings)


def _require_same(name: str, info: TensorInfo, configured: TensorInfo) -> None:
    if info != configured:
        raise ConfigurationError(f"{name} is {info}, but it was configured as {configured}")


def _strides(info: TensorInfo) -> list[int]:
    """Those that matter."""
    return [stride for stride, extent in zip(info.strides, info.shape, strict=True) if extent > 1]
