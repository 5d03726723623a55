"""Measures how fast this machine multiplies and adds, with nothing to load or store."""

from __future__ import annotations

import ctypes
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from lanewise.backends.cpu.codegen.jit import JIT
from lanewise.backends.cpu.codegen.llvm import Library
from lanewise.backends.cpu.targets import host_target
from lanewise.lang.builder import Builder
from lanewise.lang.types import I64, Type
from lanewise.lang.values import convert, multiply_add, spread
from lanewise.lang.vectors import lane

_TURNS = 2**18  # About half a millisecond.
_TRIALS = 32


def operations_per_second(type: Type, threads: int) -> float:
    """Each thread's rate is the median of its trials, while all of them run."""
    function = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(_library(type)["kernel"])
    operations = 2 * _TURNS * _chains() * host_target().lanes(type)

    def trial() -> float:
        start = time.perf_counter()
        function(_TURNS)
        return operations / (time.perf_counter() - start)

    def rate(_: int) -> float:
        return sorted(trial() for _ in range(_TRIALS))[_TRIALS // 2]

    with ThreadPoolExecutor(threads) as executor:
        return sum(executor.map(rate, range(threads)))


def _chains() -> int:
    return host_target().registers - 4


@cache
def _library(type: Type) -> Library:
    k = Builder("kernel", I64, returns=I64)
    (turns,) = k.parameters
    # Each step needs the one before, so no product can be hoisted or shared.
    small = spread(1 / convert(turns, type), host_target().lanes(type))
    totals = [k.variable(small + chain) for chain in range(_chains())]
    with k.loop(turns):
        for total in totals:
            value = total.get()
            total.set(multiply_add(value, small, value))
    k.return_(convert(lane(sum((total.get() for total in totals), small), 0), I64))
    return JIT.load(k.finish())
