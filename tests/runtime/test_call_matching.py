"""Calls that look alike to Python's `==`, and operands that only look narrow."""

import gc
import weakref

import numpy as np
import pytest

import lanewise as lw


def test_a_parameter_of_another_width_is_another_activation():
    x = -np.ones(2)
    for slope in (np.float16(0.1), 0.1, np.float32(0.1), 0.1):
        assert lw.activate(x, lw.Activation("leaky_relu", slope))[0] == -float(slope)


def test_a_remembered_axis_does_not_let_a_float_pass():
    x = np.ones((2, 3))
    assert lw.reduce(x, "sum", (1,)).tolist() == [3, 3]
    with pytest.raises(lw.ConfigurationError, match="axis"):
        lw.reduce(x, "sum", (1.0,))


def test_run_takes_the_plain_out_that_was_configured():
    x, out, q = np.float32([1, 2]), np.zeros(2, np.uint8), lw.Quantization(0.5, 3)
    op = lw.quantize.configure(x, q, out=out)
    for _ in range(2):
        result = op.run(x, out=out)
        assert result.values is out
        assert (out.tolist(), result.quantization) == ([5, 7], q)


def test_a_scalar_may_become_infinite_without_a_compile():
    x = np.float32([1, -1])
    op = lw.multiply.configure(x, 2.0)
    compiled = lw.system_info().kernels_compiled
    assert op.run(x, 2.0).tolist() == [2, -2]
    assert op.run(x, np.inf).tolist() == [np.inf, -np.inf]
    assert lw.system_info().kernels_compiled == compiled


def test_a_configured_operator_is_freed_without_the_cycle_collector():
    x = np.ones(4, np.float32)
    gc.disable()
    try:
        op = lw.multiply.configure(lw.Constant(x), x)
        op.run(x)
        plan = weakref.ref(op._plan)
        del op
        assert plan() is None
    finally:
        gc.enable()


def test_wide_operands_are_not_narrowed():
    one = np.float32([1])
    assert lw.subtract(np.int64([2**60 + 1]), np.int64([2**60]), dtype="float64") == 1
    assert lw.batch_norm([one * 1e8], 0 * one, one, beta=np.array([0.5 - 1e8]), epsilon=0) == 0.5
    assert lw.activate(0 * one, lw.Activation("linear", 1e39, 0)) == 0


def test_a_quantized_operand_decides_the_stored_type():
    q = lw.Quantization(0.5, 3)
    result = lw.multiply(np.int8([1, 1]), lw.Quantized(np.uint8([200, 2]), q), quantization=q)
    assert result.values.tolist() == [200, 2]
