"""OpenCV as a peer."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

import numpy as np

from lanewise.bench.calls import Call, Way
from lanewise.bench.fixture import Fixture
from lanewise.bench.onnx_graph import OnnxGraph
from lanewise.bench.peers.peer import ModelTask, Offer, Peer, offer_graphs, offer_ways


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

    def model_offers(self, task: ModelTask) -> Iterable[Offer]:
        yield Offer("dnn", partial(self._load_model, task))

    def _load_model(self, task: ModelTask) -> Way:
        net = self.library.dnn.readNetFromONNX(str(task.path))
        feed = [Call(net.setInput, array, name) for name, array in task.inputs.items()]
        return Way(*feed, Call(net.forward, task.outputs))

    def _load(self, graph: OnnxGraph) -> Way:
        net = self.library.dnn.readNetFromONNX(np.frombuffer(graph.serialize(), np.uint8))
        feed = [Call(net.setInput, array, name) for name, array in graph.inputs.items()]
        names = list(graph.outputs)
        return Way(*feed, Call(net.forward, names if len(names) > 1 else names[0]), read=graph.read)
