"""Fast machine-learning operators, written in Python and compiled at run time."""

from lanewise import math
from lanewise.backends.cpu.native.pool import get_threads, set_threads
from lanewise.ops.activations import Activation, activate
from lanewise.ops.arithmetic import add, divide, multiply, subtract
from lanewise.ops.batch_norm import batch_norm, fuse_batch_norm
from lanewise.ops.elementwise import elementwise
from lanewise.ops.l2_normalize import l2_normalize
from lanewise.ops.quantize import dequantize, quantize
from lanewise.ops.reduce import reduce
from lanewise.runtime.configured import ConfiguredOperator
from lanewise.runtime.devices import DeviceTimer, devices, sync, to_device
from lanewise.runtime.memory import MemoryManager, release_memory
from lanewise.runtime.operator import Operator, Status
from lanewise.runtime.system import SystemInfo, system_info
from lanewise.tensor.device_array import DeviceArray
from lanewise.tensor.errors import ConfigurationError, DeviceError, Error, ModelError
from lanewise.tensor.info import Constant, Quantized, TensorInfo
from lanewise.tensor.quantization import Quantization

__version__ = "0.1.0"

__all__ = [
    "Activation",
    "ConfigurationError",
    "ConfiguredOperator",
    "Constant",
    "DeviceArray",
    "DeviceError",
    "DeviceTimer",
    "Error",
    "MemoryManager",
    "ModelError",
    "Operator",
    "Quantization",
    "Quantized",
    "Status",
    "SystemInfo",
    "TensorInfo",
    "activate",
    "add",
    "batch_norm",
    "dequantize",
    "devices",
    "divide",
    "elementwise",
    "fuse_batch_norm",
    "get_threads",
    "l2_normalize",
    "math",
    "multiply",
    "quantize",
    "reduce",
    "release_memory",
    "set_threads",
    "subtract",
    "sync",
    "system_info",
    "to_device",
]
