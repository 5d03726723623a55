"""The Python path of a call: check, compile, run, and teach the native entry the call."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from lanewise.backends.cpu.native import abi
from lanewise.backends.cpu.native.memory import address_of
from lanewise.backends.cpu.native.results import allocate
from lanewise.backends.cpu.native.site import MISS, CaseBuilder, Site
from lanewise.runtime.arguments import Arguments, Signature, array_of, with_array
from lanewise.runtime.plan import Plan
from lanewise.tensor.errors import ConfigurationError
from lanewise.tensor.info import Quantized, results_given
from lanewise.tensor.intake import Array

# Deciding exactly whether two strided arrays overlap is NP-hard; past this, assume that they do.
_OVERLAP_EFFORT = 1000


def name_operator(name: str, error: ConfigurationError) -> None:
    error.args = (f"{name}: {error}",)


class Dispatcher:
    """Serves the calls of one signature. `plan` turns their arguments into work."""

    def __init__(self, name: str, signature: Signature, plan: Callable[[Arguments], Plan]) -> None:
        self._name, self._signature, self._plan = name, signature, plan
        self._site: Site | None = None

    def go_native(self, buckets: int, most_cases: int) -> Callable[..., Any]:
        """The fastest way to make these calls from now on."""
        if not abi.layouts_hold():
            return self.call
        self._site = Site(self.call, buckets, most_cases)
        return self._site.call

    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            arguments = self._signature.take_in(self._signature.bind(args, kwargs))
            # The entry knows keywords by identity, and only plain arrays: it may know this form.
            keywords = {sys.intern(str(name)): arguments[name] for name in kwargs}
            positional = itertools.islice(arguments.values(), len(args))
            result = self._site.probe(*positional, **keywords) if self._site else MISS
            if result is MISS:
                result = self._run(arguments, list(keywords))
        except ConfigurationError as error:
            name_operator(self._name, error)
            raise
        return _as_given(result, kwargs["out"]) if "out" in kwargs else result

    def _run(self, arguments: Arguments, keywords: list[str], teach: bool = True) -> Any:
        plan = self._plan(arguments)
        outs = results_given(arguments.get("out"), len(plan.results))
        given = {
            tensor: array_of(data)
            for tensor, data in zip(plan.results, outs, strict=True)
            if data is not None
        }
        if any(_overlap(a, b) for a, b in itertools.combinations(given.values(), 2)):
            raise ConfigurationError("out holds results that overlap each other")

        # An operand that a result would overwrite too early is read from a copy.
        copies, is_usual = {}, all(array.dtype.isnative for array in given.values())
        for (name, operand), (result, target) in itertools.product(
            plan.operands.items(), given.items()
        ):
            source = array_of(arguments[name])
            if np.may_share_memory(source, target) and not (
                address_of(source) == address_of(target) and plan.may_coincide(operand, result)
            ):
                is_usual = False
                if _overlap(source, target):
                    copies[name] = with_array(arguments[name], source.copy("K"))
        if copies:
            return self._run(arguments | copies, keywords, teach=False)
        if self._site and teach and is_usual:
            self._site.add(_case(plan, arguments, keywords))

        arrays = [given[t] if t in given else allocate(t.info) for t in plan.results]
        plan.executable.run([*(array_of(arguments[name]) for name in plan.operands), *arrays])
        for array in arrays:
            if not array.dtype.isnative:
                array.byteswap(inplace=True)
        results = [
            Quantized(array, tensor.quantization) if tensor.quantization else array
            for tensor, array in zip(plan.results, arrays, strict=True)
        ]
        return results[0] if len(results) == 1 else tuple(results)


def _overlap(a: Array, b: Array) -> bool:
    try:
        return bool(np.shares_memory(a, b, max_work=_OVERLAP_EFFORT))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _as_given(result: Any, out: Any) -> Any:
    """The caller's own object for each result that it supplied, unless it lacks a quantization."""
    if isinstance(out, tuple):
        return tuple(map(_as_given, result, out))
    unlabelled = isinstance(result, Quantized) and not isinstance(out, Quantized)
    return result if out is None or unlabelled else out


def _case(plan: Plan, arguments: Arguments, keywords: list[str]) -> CaseBuilder:
    case = CaseBuilder(list(arguments.values()), keywords, plan.executable)
    index = {name: place for place, name in enumerate(arguments)}
    tensors = list(plan.operands.values())
    for number, name in enumerate(plan.operands):
        case.tensor(index[name], number)
    out: Any = arguments.get("out")
    if isinstance(out, tuple):
        case.container(index["out"])
    for name in arguments:
        if name not in plan.operands and (name != "out" or out is None):
            case.option(index[name])

    given = dict(enumerate(tensors))
    for place, result in enumerate(plan.results):
        number, item = len(tensors) + place, place if isinstance(out, tuple) else None
        if (out if item is None else out[item]) is None:
            case.new_result(result.info, number)
            if item is not None:
                case.option(index["out"], item)
            continue
        case.tensor(index["out"], number, item, written=True)
        case.given_result(result.info, index["out"], item)
        for other, tensor in given.items():
            may_coincide = other < len(tensors) and plan.may_coincide(tensor, result)
            case.apart(number, result.info, other, tensor.info, may_coincide)
        given[number] = result
    return case
