"""A bad argument is refused by name, before anything is written, by every way in."""

import numpy as np
import pytest

import lanewise as lw
from tests.support.calls import bits, blank_like, each_result, every_operator, make_call

Q = lw.Quantization(0.5)

# Nothing here is a tensor, a number or the name of anything.
JUNK = [
    object(),
    "junk",
    "\0\x1b[2J\udc80",
    b"\xff",
    {"a": 1},
    {1, 2},
    [[1, 2], [3]],
    [None],
    ("junk", 1),
    Ellipsis,
    slice(1),
    iter([1]),
    np.array(["a", "b"]),
    np.array([object()]),
    np.zeros(2, "datetime64[s]"),
    np.zeros(2, "f4,i4"),
    np.zeros((1,) * 9, np.float32),
    lw.Constant(None),
]

# Each of these suits some argument, and is wrong for most.
MISPLACED = [
    None,
    True,
    -1,
    2**31,
    2**63,
    -(10**400),
    1.5,
    1e300,
    float("nan"),
    float("inf"),
    1j,
    "",
    (),
    (0, 0),
    int,
    len,
    np.float16(2),
    np.zeros(()),
    np.zeros(0, np.float32),
    np.zeros(37, np.complex64),
    np.zeros((6, 37), bool),
    Q,
    lw.Quantized(np.zeros(37, np.int8), Q),
    lw.Activation("relu"),
    lw.multiply,
]


def assert_refused(call, argument, **changes):
    """Every way in refuses, with one printable message that names the operator and `argument`."""
    out = blank_like(call())
    untouched = bits(out)
    changes = {"out": out} | changes
    status = call.validate(**changes)
    assert not status, changes
    assert status.message.startswith(f"{call.name}: ")
    assert argument in status.message
    assert status.message.isprintable()
    for way_in in (call, call.configure):
        with pytest.raises(lw.ConfigurationError) as refusal:
            way_in(**changes)
        assert str(refusal.value) == status.message
    assert bits(out) == untouched


def test_the_errors_share_a_base():
    assert issubclass(lw.ConfigurationError, ValueError)
    assert all(
        issubclass(e, lw.Error) for e in (lw.ConfigurationError, lw.ModelError, lw.DeviceError)
    )


def test_a_message_says_what_came_and_what_is_needed():
    status = lw.l2_normalize.validate(lw.TensorInfo((256, 768), "float32"), axis=5)
    assert status.message == "l2_normalize: axis 5 is out of range for x of shape (256, 768)"


@every_operator
def test_junk_in_any_argument(rng, name):
    call = make_call(name, rng)
    for argument in (*call.tensors, *call.options, "out"):
        for junk in JUNK:
            assert_refused(call, argument, **{argument: junk})


@pytest.mark.parametrize(
    "name", ["multiply", "reduce", "l2_normalize", "batch_norm", "fuse_batch_norm", "quantize"]
)
def test_whatever_validate_accepts_is_computed_and_the_rest_refused(rng, name):
    call = make_call(name, rng)
    for argument in (*call.tensors, *call.options):
        for value in MISPLACED:
            if call.validate(**{argument: value}):
                outputs = call.configure(**{argument: value}).outputs
                results = each_result(call(**{argument: value}))
                assert [y.shape for y in results] == [info.shape for info in outputs]
            else:
                with pytest.raises(lw.ConfigurationError):
                    call(**{argument: value})


@every_operator
def test_junk_given_to_run(rng, name):
    call = make_call(name, rng)
    op = call.configure()
    for argument in (*call.tensors, "out"):
        for junk in JUNK:
            with pytest.raises(lw.ConfigurationError, match=rf"^{name}: .*{argument}"):
                op.run(**call.tensors | {argument: junk})


@pytest.mark.parametrize("argument", ["threads", "memory"])
def test_junk_given_to_configure(rng, argument):
    call = make_call("multiply", rng)
    for junk in (*JUNK, 0, -1, 1.5):
        with pytest.raises(lw.ConfigurationError, match=argument):
            call.configure(**{argument: junk})


@pytest.mark.parametrize(
    ("name", "argument", "value"),
    [
        ("multiply", "b", np.ones(36, np.float32)),
        ("multiply", "scale", -1.0),
        ("multiply", "scale", np.inf),
        ("multiply", "scale", np.nan),
        ("multiply", "overflow", "SATURATE"),
        ("multiply", "rounding", "up"),
        ("multiply", "dtype", "float64"),
        ("multiply", "quantization", Q),
        ("multiply", "activation", "swish"),
        ("multiply", "out", np.ones((1, 37), np.float32)),
        ("multiply", "out", np.ones((2, 6, 37), np.float32)),
        ("multiply", "out", [[0.0] * 37] * 6),
        ("reduce", "op", "median"),
        ("reduce", "axis", 2),
        ("reduce", "axis", -3),
        ("reduce", "axis", (0, -2)),
        ("reduce", "axis", 0.0),
        ("l2_normalize", "axis", 2),
        ("l2_normalize", "epsilon", -1e-9),
        ("l2_normalize", "epsilon", np.nan),
        ("batch_norm", "x", np.ones(37, np.float32)),
        ("batch_norm", "mean", np.ones(1, np.float32)),
        ("batch_norm", "var", np.ones((1, 37), np.float32)),
        ("batch_norm", "gamma", np.ones(38, np.float32)),
        ("batch_norm", "beta", np.ones(37, np.complex64)),
        ("batch_norm", "epsilon", np.inf),
        ("batch_norm", "layout", "CHWN"),
        ("fuse_batch_norm", "bias", np.ones(37, np.float32)),
        ("fuse_batch_norm", "kind", "dense"),
        ("fuse_batch_norm", "groups", 0),
        ("fuse_batch_norm", "epsilon", -1.0),
        ("fuse_batch_norm", "out", np.ones((6, 37), np.float32)),
        ("fuse_batch_norm", "out", (np.ones((6, 37), np.float32),)),
        ("activate", "x", np.ones((6, 37), np.complex64)),
        ("quantize", "dtype", "float32"),
        ("quantize", "quantization", Q),
        ("dequantize", "x", np.ones((6, 37), np.uint8)),
    ],
)
def test_a_wrong_value(rng, name, argument, value):
    assert_refused(make_call(name, rng), argument, **{argument: value})


def test_combinations_with_no_meaning():
    z, whole = np.ones(3, np.complex64), np.ones(3, np.uint8)
    weights, vector = np.ones((4, 2), np.float32), np.ones(6, np.float32)
    for status in [
        lw.multiply.validate(z, z, dtype="float32"),
        lw.multiply.validate(whole, whole, overflow="wrap", quantization=Q),
        lw.reduce.validate(z, "max"),
        lw.reduce.validate(z, "sum_square"),
        lw.reduce.validate(whole, "argmax", dtype="float32"),
        lw.l2_normalize.validate(np.float32(1)),
        lw.fuse_batch_norm.validate(
            weights, vector, vector, epsilon=0, kind="transposed", groups=3
        ),
    ]:
        assert not status
        assert status.message


def test_arguments_that_do_not_fit_the_signature():
    x = np.ones((2, 3), np.float32)
    with pytest.raises(lw.ConfigurationError, match=r"batch_norm: .*epsilon"):
        lw.batch_norm(x, x[0], x[0])
    with pytest.raises(lw.ConfigurationError, match=r"reduce: .*keep_dims"):
        lw.reduce(x, "sum", keep_dims=True)
    for operands in [(), (x,), (x, x, x), (x,) * 100]:
        assert not lw.multiply.validate(*operands)
        for run in (lw.multiply, lw.multiply.configure(x, x).run):
            with pytest.raises(lw.ConfigurationError, match="multiply: "):
                run(*operands)


def test_a_description_cannot_be_computed_on():
    x, info = np.ones(3, np.float32), lw.TensorInfo((3,), "float32")
    with pytest.raises(lw.ConfigurationError, match=r"multiply: b\b"):
        lw.multiply(x, info)
    with pytest.raises(lw.ConfigurationError, match=r"multiply: out\b"):
        lw.multiply(x, x, out=info)


def test_a_result_too_large_to_address():
    column = np.broadcast_to(np.float32(1), (2**40, 1))
    with pytest.raises(lw.ConfigurationError, match="multiply: "):
        lw.multiply(column, column.T)
