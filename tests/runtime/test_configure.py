"""The call, `validate`, `configure` and `run` are one operator."""

import inspect

import numpy as np
import pytest

import lanewise as lw
from tests.support import samples
from tests.support.bounds import stored_values
from tests.support.calls import bits, blank_like, each_result, every_operator, make_call


def described(tensor):
    quantization = getattr(tensor, "quantization", None)
    return lw.TensorInfo(tensor.shape, tensor.dtype, quantization=quantization)


@every_operator
def test_configured_from_descriptions_it_serves_any_data(rng, name):
    first = make_call(name, rng)
    infos = {key: described(tensor) for key, tensor in first.tensors.items()}
    assert first.validate(**infos)
    op = first.configure(**infos)
    for call in (first, make_call(name, rng), make_call(name, rng)):
        expected = call()
        assert bits(op.run(**call.tensors)) == bits(expected)
        assert bits(op.run(**call.tensors, out=blank_like(expected))) == bits(expected)


@every_operator
def test_outputs_describe_the_results(rng, name):
    call = make_call(name, rng)
    op, results = call.configure(), each_result(call())
    assert op.outputs == tuple(map(described, results))
    assert [info.strides for info in op.outputs] == [stored_values(y).strides for y in results]
    assert op.workspace >= 0


@every_operator
def test_the_signature_and_docstring_show_through(rng, name):
    call = make_call(name, rng)
    assert {*call.tensors, *call.options} <= set(inspect.signature(call.operator).parameters)
    assert name == "gate" or call.operator.__doc__


def test_validate_compiles_nothing_whatever_the_size():
    huge = lw.TensorInfo((2**20, 2**20), "uint32")
    before = lw.system_info()
    assert lw.multiply.validate(huge, huge, scale=2.0**-13, dtype="int8", activation="abs")
    after = lw.system_info()
    assert after.kernels_compiled == before.kernels_compiled
    assert after.kernels_in_memory == before.kernels_in_memory


def test_a_description_will_do_for_out():
    x, q = lw.TensorInfo((3,), "float32"), lw.Quantization(0.5, 1)
    op = lw.multiply.configure(x, x, out=lw.TensorInfo((3,), "int8", quantization=q))
    y = op.run(np.float32([1, 2, 3]), np.float32([2, 2, 2]))
    assert (y.values.tolist(), y.values.dtype, y.quantization) == ([5, 9, 13], np.int8, q)


def test_run_takes_scalar_operands_afresh():
    x = np.float32([1, 2])
    op = lw.multiply.configure(x, 2.0)
    assert [op.run(x, factor).tolist() for factor in (2.0, 5.0)] == [[2, 4], [5, 10]]


def test_run_takes_tensors_by_position_or_by_name(rng):
    call = make_call("batch_norm", rng)
    op, given = call.configure(), call.tensors
    x, mean, var, gamma, beta = (given[name] for name in ("x", "mean", "var", "gamma", "beta"))
    for _ in range(2):
        assert bits(op.run(x, mean, var, gamma=gamma, beta=beta)) == bits(call())
        assert bits(op.run(x, beta=beta, var=var, gamma=gamma, mean=mean)) == bits(call())


def test_run_is_right_with_other_strides(rng):
    x = samples.tensor(rng, (40, 40), "int16")
    op = lw.add.configure(x, x, overflow="wrap")
    for a in (x, x.T, x[::-1], np.broadcast_to(x[0], x.shape), x.astype(">i2"), x):
        for out in (None, np.empty((40, 80), np.int16)[:, ::2]):
            np.testing.assert_array_equal(op.run(a, x, out=out), a + x)


@pytest.mark.parametrize(
    "changes",
    [
        {"x": np.ones((6, 38), np.float32)},
        {"x": np.ones((1, 37), np.float32)},
        {"x": np.ones((6, 37, 1), np.float32)},
        {"x": np.ones((6, 37), np.int32)},
        {"x": lw.TensorInfo((6, 37), "float32")},
        {"x": 1.0},
        {"gamma": None},
        {"out": np.ones((6, 36), np.float32)},
        {"out": np.ones((6, 37), np.float64)},
        {"epsilon": 0.1},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_run_refuses_what_was_not_configured(rng, changes):
    call = make_call("batch_norm", rng)
    op = call.configure()
    op.run(**call.tensors)
    with pytest.raises(lw.ConfigurationError, match=rf"^batch_norm: .*\b{next(iter(changes))}\b"):
        op.run(**call.tensors | changes)


def test_run_refuses_another_quantization():
    stored = np.uint8([1, 2])
    op = lw.dequantize.configure(lw.Quantized(stored, lw.Quantization(0.5)))
    assert op.run(lw.Quantized(stored, lw.Quantization(0.5))).tolist() == [0.5, 1]
    for other in (stored, lw.Quantized(stored, lw.Quantization(0.5, 1))):
        with pytest.raises(lw.ConfigurationError, match=r"dequantize: .*\bx\b"):
            op.run(other)


def test_a_constant_is_copied_and_left_out_of_run(rng):
    call = make_call("batch_norm", rng)
    expected = bits(call())
    vectors = {name: vector for name, vector in call.tensors.items() if name != "x"}
    op = call.configure(**{name: lw.Constant(vector) for name, vector in vectors.items()})
    for vector in vectors.values():
        vector[:] = np.nan
    assert bits(op.run(call.tensors["x"])) == bits(op.run(x=call.tensors["x"])) == expected
    with pytest.raises(lw.ConfigurationError):
        op.run(**call.tensors)


def test_a_constant_may_come_first_and_be_quantized():
    weights = lw.Quantized(np.int8([2, 0, 4, 0])[::2], lw.Quantization(0.5))
    x = np.float32([10, 20])
    assert lw.subtract.configure(lw.Constant(weights), x).run(x).tolist() == [-9, -18]


def test_a_call_does_not_remember_a_constant():
    x = np.float32([1, 2])
    for factor in (2, 3, 4):
        assert lw.multiply(x, lw.Constant(np.float32([factor]))).tolist() == [factor, 2 * factor]


def test_configure_takes_a_device_and_a_thread_count(rng):
    call = make_call("l2_normalize", rng, shape=(300, 700))
    for threads in (1, 2, 64):
        assert bits(call.configure(device="cpu", threads=threads).run(**call.tensors)) == bits(
            call()
        )
    with pytest.raises(lw.DeviceError, match="tpu"):
        call.configure(device="tpu:0")
