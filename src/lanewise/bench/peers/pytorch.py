"""PyTorch as a peer."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any

from numpy.typing import NDArray

from lanewise.bench.fixture import Fixture
from lanewise.bench.peers.peer import Offer, Peer, offer_ways


class PyTorch(Peer):
    title = "PyTorch"
    modules = ("torch",)

    def __init__(self, threads: int) -> None:
        super().__init__(threads)
        self.library.set_num_threads(threads)

    def mode(self) -> AbstractContextManager[object]:
        inference: AbstractContextManager[object] = self.library.inference_mode()
        return inference

    def offers(self, fixture: Fixture) -> Iterable[Offer]:
        return offer_ways(fixture.pytorch())


def quantized_view(array: NDArray[Any], scale: float, zero_point: int) -> Any:
    """A quantized tensor on the memory of an 8-bit array. The public constructors all copy."""
    import torch

    plain = torch.from_numpy(array)
    dtype = torch.quint8 if plain.dtype == torch.uint8 else torch.qint8
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # a deprecation notice
        view = torch._empty_affine_quantized((0,), scale=scale, zero_point=zero_point, dtype=dtype)
    return view.set_(plain.untyped_storage(), 0, plain.shape, plain.stride())
