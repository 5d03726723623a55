"""The onnx package's own cases. Each is right, or is refused at load for a known reason."""

import re
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests

import lanewise as lw
from lanewise.onnx import backend
from lanewise.onnx.registry import LOWERINGS

SHARES = 8
EXPECTED_REFUSALS = re.compile(
    "unsupported operators|not supported|only p of 2|only its first 1 output"
)
# It counts a last window's overhang as padding. ONNX Runtime and PyTorch do not, and nor do we.
DISPUTED = {"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"}


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = load_model_tests(kind="node")
    return sorted((case for case in found if case.name not in DISPUTED), key=lambda c: c.name)


def as_array(x):
    return onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x)


def compare(case, actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), case.name
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected, case.name)
        return
    # The references round each step to 16 bits, and we do not, so allow two steps of the type.
    rtol = max(case.rtol, {"float16": 2**-9, "bfloat16": 2**-6}.get(expected.dtype.name, 0))
    # These ask for log(1 + tiny) beyond the rounding of the sum, as the standard's body cannot.
    is_too_fine = "small_log_probability" in case.name
    atol = np.finfo(expected.dtype).eps if is_too_fine else case.atol
    np.testing.assert_allclose(
        actual.astype(np.float64), expected.astype(np.float64), rtol, atol, err_msg=case.name
    )


@pytest.mark.parametrize(
    "share", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, SHARES))]
)
def test_no_case_is_wrong(cases, share):
    chosen, refusals = cases[share::SHARES], {}
    for case in chosen:
        try:
            model = backend.prepare(case.model)
        except lw.ModelError as error:
            refusals[case.name] = str(error)
            continue
        for inputs, outputs in case.data_sets:
            results = model.run([as_array(x) for x in inputs])
            for actual, expected in zip(results, outputs, strict=True):
                compare(case, actual, as_array(expected))
    assert not {name: text for name, text in refusals.items() if not EXPECTED_REFUSALS.search(text)}
    assert len(refusals) < len(chosen) / 2


def test_every_lowering_accepts_a_case(cases):
    unseen = set(LOWERINGS)
    for case in cases:
        operators = {node.op_type for node in case.model.graph.node}
        if len(operators) == 1 and operators <= unseen and backend.is_compatible(case.model):
            unseen -= operators
    assert unseen <= {"Not"}  # Its cases are of opset 1.


def test_one_node_runs():
    (y,) = backend.run_node(onnx.helper.make_node("Not", ["x"], ["y"]), [np.array([True, False])])
    assert y.tolist() == [False, True]
    assert not backend.supports_device("CUDA")
