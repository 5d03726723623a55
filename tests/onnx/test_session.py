import numpy as np
import pytest

import lanewise as lw
import lanewise.onnx as onnxruntime
from tests.onnx.models import floats, parse


@pytest.fixture
def proto():
    model = parse(
        """g (float[N, 2] x, int64[N] i, float[2] w) => (float[N, 2] y, float[?, 2] z) {
            y = Mul(x, w)  z = Gather(y, i)
        }""",
        w=[1, 10],
    )
    model.producer_name = "tests"
    model.metadata_props.add(key="labels", value="a,b")
    return model


def test_client_code_runs(proto, tmp_path):
    (tmp_path / "m.onnx").write_bytes(proto.SerializeToString())
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.enable_profiling = 1, False
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(
        str(tmp_path / "m.onnx"), options, providers=onnxruntime.get_available_providers()
    )
    assert [(a.name, a.type, a.shape) for a in session.get_inputs()] == [
        ("x", "tensor(float)", ["N", 2]),
        ("i", "tensor(int64)", ["N"]),
    ]
    assert [a.shape for a in session.get_outputs()] == [["N", 2], [None, 2]]
    assert session.get_providers() == ["CPUExecutionProvider"]
    assert onnxruntime.get_device() == "CPU"
    assert session.get_modelmeta().producer_name == "tests"
    assert session.get_modelmeta().custom_metadata_map == {"labels": "a,b"}

    feed = {"x": [[1, 2], [3, 4]], "i": [1]}  # Sizes of one name need not be equal.
    assert [y.tolist() for y in session.run(None, feed)] == [[[1, 20], [3, 40]], [[3, 40]]]
    assert [y.shape for y in session.run(["z", "y"], feed)] == [(1, 2), (2, 2)]


@pytest.mark.parametrize(
    ("outputs", "feed", "message"),
    [
        (["q"], {"x": [[1, 2]], "i": [0]}, "'q' is no output"),
        (None, {"x": [[1, 2]]}, "no input was given for 'i'"),
        (None, {"x": np.ones((1, 2)), "i": [0]}, "must be float32"),
        (None, {"x": [[1, 2], [3]], "i": [0]}, "even nest"),
        (None, {"x": [[1, 2]], "i": [1]}, "out of range"),
    ],
)
def test_a_bad_call_says_what_was_expected(proto, outputs, feed, message):
    with pytest.raises(lw.ConfigurationError, match=message):
        onnxruntime.InferenceSession(proto.SerializeToString()).run(outputs, feed)


def test_a_negative_size_may_vary(proto):
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_value = -1
    assert lw.load(proto).inputs[0].shape == (None, 2)


def test_a_proto_is_neither_changed_nor_kept(proto):
    before = proto.SerializeToString()
    model = lw.load(proto)
    assert proto.SerializeToString() == before
    proto.graph.initializer[0].raw_data = bytes(8)
    assert model.run({"x": floats([[1, 1]]), "i": np.array([0])})["y"].tolist() == [[1, 10]]


def test_choosing_providers_changes_nothing(proto):
    session = onnxruntime.InferenceSession(proto, disabled_optimizers=["ConstantFolding"])
    session.set_providers(["CUDAExecutionProvider"], [{"device_id": 0}])
    session.disable_fallback()
    assert session.get_provider_options() == {"CPUExecutionProvider": {}}
    assert isinstance(session.get_inputs()[0], onnxruntime.NodeArg)


def test_misplaced_arguments_are_named(proto):
    with pytest.raises(lw.ConfigurationError, match="sess_options is"):
        onnxruntime.InferenceSession(proto, ["CPUExecutionProvider"])
    with pytest.raises(lw.ConfigurationError, match="a list of names"):
        onnxruntime.InferenceSession(proto).run("yz", {"x": [[1, 2]], "i": [0]})
