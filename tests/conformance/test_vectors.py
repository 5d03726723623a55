"""Lanewise computes what the Arm Compute Library computed."""

import functools

import numpy as np
import pytest

import lanewise as lw
from tests.conformance import acl
from tests.support.bounds import stored_values
from tests.support.guarded import Guarded

CALLS = [
    pytest.param(
        acl.Call(name, case),
        id=f"{name}-{case['id']}",
        marks=[pytest.mark.host_only] if name in acl.HOST_ONLY else [],
    )
    for name in acl.OPERATORS
    for case in acl.load(f"{name}/cases.json")
]


@functools.cache
def vectors(name):
    with np.load(acl.DATA / name / "vectors.npz") as file:
        return dict(file)


def recorded(call, tensor_name, info):
    values = vectors(call.name)[f"{call.case['id']}/{tensor_name}"]
    return call.arranged(tensor_name, values).reshape(info.shape)


def as_described(values, info):
    return values if info.quantization is None else lw.Quantized(values, info.quantization)


def assert_within(tolerance, got, expected):
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    if tolerance["kind"] == "exact":
        np.testing.assert_array_equal(got, expected)
    elif tolerance["kind"] == "lsb":
        assert np.abs(got.astype(np.int64) - expected).max() <= tolerance["lsb"]
    else:
        np.testing.assert_allclose(got, expected, tolerance["rtol"], tolerance["atol"])


@pytest.mark.parametrize("call", CALLS)
def test_recorded_case(call):
    inputs = {
        name: as_described(Guarded.input(recorded(call, name, info), at_end=True), info)
        for name, info in call.inputs.items()
    }
    outs = tuple(
        as_described(Guarded(info.shape, info.dtype, at_end=True).array, info)
        for info in call.outputs.values()
    )

    call.operator(**inputs, **call.options, out=outs if len(outs) > 1 else outs[0])

    for (name, info), out in zip(call.outputs.items(), outs, strict=True):
        tolerance = call.case["tolerance"]
        if f"{call.case['id']}/ideal" in vectors(call.name):
            name, tolerance = "ideal", {"kind": "exact"}
        assert_within(tolerance, stored_values(out), recorded(call, name, info))
