"""PyTorch as a peer on a device, eager and compiled."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from lanewise.bench.calls import Call, Way
from lanewise.bench.fixture import Fixture
from lanewise.bench.formula import Formula
from lanewise.bench.peers.peer import Offer
from lanewise.bench.peers.pytorch import PyTorch


class DevicePeer(PyTorch):
    """Runs formulas on its own copies of a row's inputs. `device` is PyTorch's name for one."""

    def __init__(self, threads: int, device: str) -> None:
        super().__init__(threads)
        self.device = device

    @property
    def has_cuda(self) -> bool:
        return bool(self.library.cuda.is_available())

    def _way(self, formula: Formula, function: Callable[..., object]) -> Way:
        call = Call(function, *map(self._upload, formula.operands))
        return Way(call, name=formula.name, read=lambda result: formula.read(_download(result)))

    def _upload(self, operand: object) -> object:
        if not isinstance(operand, np.ndarray):
            return operand
        return self.library.from_numpy(operand).to(self.device, copy=True)


class Eager(DevicePeer):
    title = "PyTorch eager"

    def offers(self, fixture: Fixture) -> Iterable[Offer]:
        for formula in filter(None, [fixture.torch_formula(), *fixture.torch_kernels()]):
            yield Offer(formula.name, partial(self._way, formula, formula.function))


class Compiled(DevicePeer):
    title = "torch.compile"

    def offers(self, fixture: Fixture) -> Iterable[Offer]:
        if formula := fixture.torch_formula():
            yield Offer(formula.name, partial(self._compile, formula))

    def _compile(self, formula: Formula) -> Way:
        # Rows share their formula's code, which PyTorch compiles only eight times before it gives
        # up. With `fullgraph`, giving up is an error and not a quiet return to eager kernels.
        self.library.compiler.reset()
        compiled = self.library.compile(formula.function, fullgraph=True, dynamic=False)
        return self._way(formula, compiled)


def _download(result: Any) -> object:
    return tuple(map(_download, result)) if isinstance(result, tuple) else result.cpu().numpy()
