"""NumPy as a peer."""

from __future__ import annotations

import importlib
from collections.abc import Iterable
from contextlib import suppress

from lanewise.bench.fixture import Fixture
from lanewise.bench.peers.peer import Offer, Peer, offer_ways


class NumPy(Peer):
    title = "NumPy"
    modules = ("numpy",)

    def __init__(self, threads: int) -> None:
        super().__init__(threads)
        # NumPy has no setting for its BLAS's threads. Without threadpoolctl it keeps every core.
        with suppress(ImportError):
            importlib.import_module("threadpoolctl").threadpool_limits(threads, "blas")

    def offers(self, fixture: Fixture) -> Iterable[Offer]:
        return offer_ways(fixture.numpy())
