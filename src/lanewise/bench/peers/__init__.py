"""The libraries that Lanewise is compared with. Each is imported only when it is used."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import lanewise as lw
from lanewise.bench.peers.numpy import NumPy
from lanewise.bench.peers.onnxruntime import OnnxRuntime
from lanewise.bench.peers.opencv import OpenCV
from lanewise.bench.peers.openvino import OpenVino
from lanewise.bench.peers.peer import Peer
from lanewise.bench.peers.pytorch import PyTorch
from lanewise.bench.peers.pytorch_device import Compiled, DevicePeer, Eager

__all__ = [
    "CUDA_PEERS",
    "MODEL_PEERS",
    "PEERS",
    "OnnxRuntime",
    "Peer",
    "start_model_peers",
    "start_peers",
]

PEERS: dict[str, type[Peer]] = {
    "pytorch": PyTorch,
    "onnxruntime": OnnxRuntime,
    "openvino": OpenVino,
    "opencv": OpenCV,
    "numpy": NumPy,
}
MODEL_PEERS = {name: PEERS[name] for name in ("onnxruntime", "openvino", "opencv")}
CUDA_PEERS: dict[str, type[DevicePeer]] = {"pytorch": Eager, "compile": Compiled}


def start_peers(names: Collection[str] | None, threads: int, device: str = "cpu") -> list[Peer]:
    """Import the named peers, or all that can run on `device`, and give each `threads` threads."""
    if device == "cpu":
        return [PEERS[name](threads) for name in _choose(names, PEERS)]
    if not device.startswith("cuda"):
        if names:
            raise lw.ConfigurationError(f"bench: no peer runs on {device}, got {', '.join(names)}")
        return []
    peers = [CUDA_PEERS[name](threads, device) for name in _choose(names, CUDA_PEERS)]
    usable: list[Peer] = [peer for peer in peers if peer.has_cuda]
    if names and not usable:
        raise lw.ConfigurationError(
            f"bench: peers on {device} need a PyTorch that can use CUDA, got {peers[0].version}"
        )
    return usable


def start_model_peers(names: Collection[str] | None, threads: int) -> list[Peer]:
    """The same, of the peers that run ONNX files."""
    return [MODEL_PEERS[name](threads) for name in _choose(names, MODEL_PEERS)]


def _choose(names: Collection[str] | None, known: Mapping[str, type[Peer]]) -> list[str]:
    if names is None:
        return [name for name, peer in known.items() if not peer.missing_modules()]
    for name in names:
        if name not in known:
            raise lw.ConfigurationError(
                f"bench: peers must be among {', '.join(known)}, got {name!r}"
            )
        if missing := known[name].missing_modules():
            raise lw.ConfigurationError(f"bench: peer {name} needs {' and '.join(missing)}")
    return [name for name in known if name in names]
