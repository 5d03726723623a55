"""OpenCV as a peer."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from lanewise.bench.calls import Call, Way
from lanewise.bench.fixture import Fixture
from lanewise.bench.onnx_graph import OnnxGraph
from lanewise.bench.peers.peer import Offer, Peer, offer_graphs, offer_ways


class OpenCV(Peer):
    title = "OpenCV"
    modules = ("cv2", "onnx")

    def __init__(self, threads: int) -> None:
        super().__init__(threads)
        self.library.setNumThreads(threads)
        log = self.library.utils.logging
        log.setLogLevel(log.LOG_LEVEL_SILENT)  # a refusal arrives as an exception too

    def offers(self, fixture: Fixture) -> Iterable[Offer]:
        """The core functions or, for what they cannot express, the `dnn` module."""
        return list(offer_ways(fixture.opencv())) or offer_graphs(fixture.onnx(), self._load)

    def _load(self, graph: OnnxGraph) -> Way:
        net = self.library.dnn.readNetFromONNX(np.frombuffer(graph.serialize(), np.uint8))
        feed = [Call(net.setInput, array, name) for name, array in graph.inputs.items()]
        names = list(graph.outputs)
        return Way(*feed, Call(net.forward, names if len(names) > 1 else names[0]), read=graph.read)
