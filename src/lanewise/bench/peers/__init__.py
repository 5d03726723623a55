"""The libraries that Lanewise is compared with. Each is imported only when it is used."""

from __future__ import annotations

from collections.abc import Collection

import lanewise as lw
from lanewise.bench.peers.numpy import NumPy
from lanewise.bench.peers.onnxruntime import OnnxRuntime
from lanewise.bench.peers.opencv import OpenCV
from lanewise.bench.peers.openvino import OpenVino
from lanewise.bench.peers.peer import Peer
from lanewise.bench.peers.pytorch import PyTorch

__all__ = ["PEERS", "Peer", "start_peers"]

PEERS: dict[str, type[Peer]] = {
    "pytorch": PyTorch,
    "onnxruntime": OnnxRuntime,
    "openvino": OpenVino,
    "opencv": OpenCV,
    "numpy": NumPy,
}


def start_peers(names: Collection[str] | None, threads: int) -> list[Peer]:
    """Import the named peers, or all that are installed, and give each `threads` threads."""
    if names is None:
        names = [name for name, peer in PEERS.items() if not peer.missing_modules()]
    for name in names:
        if name not in PEERS:
            raise lw.ConfigurationError(
                f"bench: peers must be among {', '.join(PEERS)}, got {name!r}"
            )
        if missing := PEERS[name].missing_modules():
            raise lw.ConfigurationError(f"bench: peer {name} needs {' and '.join(missing)}")
    return [peer(threads) for name, peer in PEERS.items() if name in names]
