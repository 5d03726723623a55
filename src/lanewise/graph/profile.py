"""Where a model's time goes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lanewise.graph.plan import Plan
from lanewise.ops.checks import require_integer
from lanewise.tensor.errors import refusal
from lanewise.tensor.intake import Array


@dataclass(frozen=True)
class LayerProfile:
    name: str
    operator: str  # Fused ones are joined by "+".
    shape: tuple[int, ...]  # Of its result.
    seconds: float  # The median over the runs.
    flops: int  # Those of the direct method, so Winograd's can pass the peak.
    bytes: int  # Of its operands and results.
    peak_share: float


@dataclass(frozen=True)
class Profile:
    layers: tuple[LayerProfile, ...]
    threads: int
    peak_flops: float  # In float32, measured on so many threads.

    @property
    def seconds(self) -> float:
        return math.fsum(layer.seconds for layer in self.layers)

    def chrome_trace(self) -> dict[str, Any]:
        """For `json.dump`, and then chrome://tracing or Perfetto."""
        events, start = [], 0.0
        for layer in self.layers:
            details = {"shape": layer.shape, "flops": layer.flops, "peak_share": layer.peak_share}
            event = {"name": layer.name, "cat": layer.operator, "ph": "X", "pid": 0, "tid": 0}
            events.append(event | {"ts": start, "dur": 1e6 * layer.seconds, "args": details})
            start += 1e6 * layer.seconds
        return {"traceEvents": events, "displayTimeUnit": "ms"}


def profile(plan: Plan, inputs: Sequence[Array], runs: int, threads: int) -> Profile:
    from lanewise.backends.cpu.peak import operations_per_second
    from lanewise.lang.types import F32

    if require_integer("runs", runs) < 1:
        raise refusal("runs", runs, "at least 1")
    clocks = np.zeros((runs + 1, len(plan.layers) + 1, 2), np.int64)
    for times in clocks:
        plan.run(inputs, [None] * len(plan.outputs), times)
    medians = np.median(np.diff(clocks[1:] @ [10**9, 1]), axis=0) / 1e9
    peak, layers = operations_per_second(F32, threads), []
    for (node, summary), seconds in zip(plan.layers, medians.tolist(), strict=True):
        share = summary.flops / seconds / peak if seconds else 0
        layers.append(
            LayerProfile(node.name, **summary._asdict(), seconds=seconds, peak_share=share)
        )
    return Profile(tuple(layers), threads, peak)
