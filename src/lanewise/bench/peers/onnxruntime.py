"""ONNX Runtime as a peer."""

from __future__ import annotations

from collections.abc import Iterable

from lanewise.bench.calls import Call, Way
from lanewise.bench.fixture import Fixture
from lanewise.bench.onnx_graph import OnnxGraph
from lanewise.bench.peers.peer import Offer, Peer, offer_graphs

_LOG_FATAL_ONLY = 4


class OnnxRuntime(Peer):
    title = "ONNX Runtime"
    modules = ("onnxruntime", "onnx")

    def __init__(self, threads: int) -> None:
        super().__init__(threads)
        self.library.disable_telemetry_events()
        self._options = self.library.SessionOptions()
        self._options.intra_op_num_threads = threads
        self._options.log_severity_level = _LOG_FATAL_ONLY  # a refusal arrives as an exception too

    def offers(self, fixture: Fixture) -> Iterable[Offer]:
        return offer_graphs(fixture.onnx(), self._load)

    def _load(self, graph: OnnxGraph) -> Way:
        session = self.library.InferenceSession(
            graph.serialize(), self._options, providers=["CPUExecutionProvider"]
        )
        binding = session.io_binding()
        for bind, arrays in (
            (binding.bind_input, graph.inputs),
            (binding.bind_output, graph.outputs),
        ):
            for name, array in arrays.items():
                bind(name, "cpu", 0, array.dtype.type, array.shape, array.ctypes.data)
        return Way(Call(session.run_with_iobinding, binding), read=lambda _: graph.result)
