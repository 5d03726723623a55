"""The part of ONNX Runtime's Python interface that ordinary client code uses."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from lanewise.graph.ports import Port, in_order
from lanewise.onnx.loading import load
from lanewise.onnx.tensors import type_name
from lanewise.tensor.errors import ConfigurationError, refusal, shown


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass
class SessionOptions:
    """Only `intra_op_num_threads` counts, where 0 is all. Any other may be set, to no effect."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: int = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: int = ExecutionMode.ORT_SEQUENTIAL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    log_severity_level: int = -1

    def add_session_config_entry(self, key: str, value: str) -> None:
        pass

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        pass

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        pass


class RunOptions:
    """Anything may be set on it, to no effect."""


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class InferenceSession:
    """It runs on the CPU whatever `providers` asks, as ONNX Runtime does when it has no other."""

    def __init__(
        self,
        path_or_bytes: Any,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Any] | None = None,
        **tuning: Any,
    ) -> None:
        self._options = sess_options or SessionOptions()
        if not hasattr(self._options, "intra_op_num_threads"):
            raise refusal("sess_options", sess_options, "a SessionOptions or None")
        self.model = load(path_or_bytes, threads=self._options.intra_op_num_threads or None)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """The named outputs, or all of them."""
        ports, outputs = self.model.inputs, self.model.outputs
        if isinstance(output_names, str):
            raise refusal("output_names", output_names, "a list of names or None")
        if output_names:
            in_order(dict.fromkeys(output_names), outputs, "output", optional=True)
        given = zip(ports, in_order(input_feed, ports, "input"), strict=True)
        results = self.model.run({port.name: _as_tensor(value, port) for port, value in given})
        return [results[name] for name in output_names or results]

    def get_inputs(self) -> list[NodeArg]:
        return [_described(port) for port in self.model.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_described(port) for port in self.model.outputs]

    def get_providers(self) -> list[str]:
        return get_available_providers()

    def set_providers(
        self, providers: Sequence[Any] | None = None, provider_options: Sequence[Any] | None = None
    ) -> None:
        """It stays on the CPU."""

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: {} for name in self.get_providers()}

    def disable_fallback(self) -> None:
        """There is none."""

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(**self.model.metadata)


def get_available_providers() -> list[str]:
    return ["CPUExecutionProvider"]


def get_device() -> str:
    return "CPU"


def disable_telemetry_events() -> None:
    """There are none."""


def set_default_logger_severity(level: int) -> None:
    """Nothing is logged."""


def _described(port: Port) -> NodeArg:
    return NodeArg(port.name, type_name(port.dtype), list(port.shape or ()))


def _as_tensor(value: Any, port: Port) -> Any:
    """Lists have no type of their own, so they take the input's."""
    if not isinstance(value, list | tuple):
        return value
    try:
        return np.array(value, port.dtype)
    except (ValueError, TypeError, OverflowError) as error:
        raise ConfigurationError(
            f"{shown(port.name)} must be an even nest of {port.dtype} numbers"
        ) from error
