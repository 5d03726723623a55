"""A thread's running totals."""

from __future__ import annotations

from lanewise.backends.gpu.schedules.kernel import Kernel
from lanewise.lang.types import F32
from lanewise.lang.values import Literal, Value, select
from lanewise.patterns.folds import SUM, Fold, State


class Running:
    """One lane's totals of one fold: in registers, and in local memory for the team to read."""

    def __init__(self, kernel: Kernel, fold: Fold, lane: int) -> None:
        self.fold, self.lane, self._kernel = fold, lane, kernel
        k, types = kernel.builder, fold.total_types
        self._variables = [k.variable(part) for part in fold.combiner.start(types)]
        self._arrays = [(k.allocate(kernel.launch.group_size * t.itemsize), t) for t in types]
        # Only a device without float64 sums into float32. There, what each addition rounds away
        # goes into the next (Kahan's method).
        is_narrow_sum = fold.combiner is SUM and types[0] == F32
        self._lost = [k.variable(Literal(F32, 0)) for _ in types if is_narrow_sum]

    def get(self) -> State:
        return tuple(variable.get() for variable in self._variables)

    def set(self, state: State) -> None:
        for variable, part in zip(self._variables, state, strict=True):
            variable.set(part)
        for lost in self._lost:
            lost.set(0)

    def add(self, state: State) -> None:
        if not self._lost:
            self.set(self.fold.combiner.combine(self.get(), state))
            return
        for variable, lost, part in zip(self._variables, self._lost, state, strict=True):
            before, term = variable.get(), part + lost.get()
            after = before + term
            variable.set(after)
            lost.set(select(after - after == 0, term - (after - before), 0))

    def share(self) -> None:
        for (array, type), part in zip(self._arrays, self.get(), strict=True):
            self._kernel.builder.store(array + self._kernel.thread * type.itemsize, part)

    def shared(self, thread: Value) -> State:
        load = self._kernel.builder.load
        return tuple(load(type, array + thread * type.itemsize) for array, type in self._arrays)
