"""OpenVINO as a peer."""

from __future__ import annotations

from collections.abc import Iterable

from lanewise.bench.calls import Call, Way
from lanewise.bench.fixture import Fixture
from lanewise.bench.onnx_graph import OnnxGraph
from lanewise.bench.peers.peer import Offer, Peer, offer_graphs


class OpenVino(Peer):
    title = "OpenVINO"
    modules = ("openvino", "onnx")

    def __init__(self, threads: int) -> None:
        super().__init__(threads)
        self._core = self.library.Core()

    def offers(self, fixture: Fixture) -> Iterable[Offer]:
        return offer_graphs(fixture.onnx(), self._load)

    def _load(self, graph: OnnxGraph) -> Way:
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": self.threads,
            "INFERENCE_PRECISION_HINT": "f32",  # left alone, it may compute in bfloat16
        }
        model = self._core.compile_model(self._core.read_model(graph.serialize()), "CPU", settings)
        request = model.create_infer_request()
        for name, array in {**graph.inputs, **graph.outputs}.items():
            request.set_tensor(name, self.library.Tensor(array, shared_memory=True))
        return Way(Call(request.infer, share_outputs=True), read=lambda _: graph.result)
