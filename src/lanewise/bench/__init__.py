"""The benchmark framework: fixtures swept over datasets, timed beside other libraries."""

from lanewise.bench.bands import Band
from lanewise.bench.calls import Call, Way
from lanewise.bench.datasets import Dataset, case, column, shapes
from lanewise.bench.expected import Expected, expect
from lanewise.bench.fixture import Fixture, Shape
from lanewise.bench.formula import Formula
from lanewise.bench.invocation import Invocation
from lanewise.bench.onnx_graph import OnnxGraph
from lanewise.bench.runner import measure
from lanewise.bench.timing import Schedule

__all__ = [
    "Band",
    "Call",
    "Dataset",
    "Expected",
    "Fixture",
    "Formula",
    "Invocation",
    "OnnxGraph",
    "Schedule",
    "Shape",
    "Way",
    "case",
    "column",
    "expect",
    "measure",
    "shapes",
]
