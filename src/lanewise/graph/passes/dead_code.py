"""Drops the nodes that no output depends on."""

from __future__ import annotations

from lanewise.graph.nodes import Net


def remove_dead_code(net: Net) -> Net:
    needed, kept = set(net.outputs), []
    for node in reversed(net.nodes):
        if not needed.isdisjoint(node.results):
            kept.append(node)
            needed.update(node.inputs)
    return net if len(kept) == len(net.nodes) else Net(reversed(kept), net.outputs)
