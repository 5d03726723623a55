"""Gives the machine code for a kernel: from memory, else from disk, else from LLVM."""

from __future__ import annotations

import ctypes
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import TypeVar

from lanewise.backends import disk_cache
from lanewise.backends.cpu.codegen import llvm
from lanewise.backends.cpu.codegen.emit import emit_module
from lanewise.backends.cpu.targets import host_target
from lanewise.lang.statements import Function

T = TypeVar("T")

# A loaded library takes two mappings, of which a process gets about 65,000.
_KERNELS_IN_MEMORY = 512


class Jit:
    def __init__(self) -> None:
        self.recent: OrderedDict[Hashable, llvm.Library] = OrderedDict()

    def kernel(self, key: Hashable, trace: Callable[[], Function]) -> llvm.Library:
        """The library for `key`, which must settle everything that `trace` produces."""
        with llvm.LOCK:
            if key not in self.recent:
                self.recent[key] = self.load(trace())
                if len(self.recent) > _KERNELS_IN_MEMORY:
                    self.recent.popitem(last=False)
            self.recent.move_to_end(key)
            return self.recent[key]

    def load(self, *functions: Function, hot: bool = True) -> llvm.Library:
        """Code that is not `hot` compiles in a third of the time, which a first call waits for."""
        target, level = host_target(), 2 if hot else 0
        source = emit_module(functions, target)
        recipe = f"{llvm.RECIPE} {target} {level}\n{source}"
        code = disk_cache.fetch(recipe, lambda: llvm.compile_object(source, target, level))
        return llvm.Library(code, [function.name for function in functions])


JIT = Jit()


def permanent(value: T) -> T:
    """Never free `value`: threads and arrays may use it even while the interpreter shuts down."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    return value
