"""Turns an ONNX model into a graph. It also serves code that was written for ONNX Runtime."""

from lanewise.tensor.errors import Error

try:
    import onnx  # noqa: F401
except ImportError as error:
    raise Error('ONNX models need the onnx package: pip install "lanewise[onnx]"') from error

from lanewise.onnx.session import (
    ExecutionMode,
    GraphOptimizationLevel,
    InferenceSession,
    NodeArg,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)

__all__ = [
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "disable_telemetry_events",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
]
