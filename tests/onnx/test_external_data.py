import numpy as np
import onnx
import pytest

import lanewise as lw
from tests.onnx.models import floats, parse, run

TEXT = "g (float[2] x) => (float[2] y) { a = Mul(x, v)  y = Add(a, w) }"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "model").mkdir()
    path = tmp_path / "model" / "m.onnx"
    model = parse(TEXT, v=[2, 3], w=[10, 20])
    onnx.save(model, path, save_as_external_data=True, location="data", size_threshold=0)
    return path


def rewrite(path, **fields):
    model = onnx.load(path, load_external_data=False)
    for entry in model.graph.initializer[0].external_data:
        entry.value = fields.get(entry.key, entry.value)
    path.write_bytes(model.SerializeToString())


def test_it_is_read_once_at_load(path):
    model = lw.load(path)
    (path.parent / "data").write_bytes(b"")
    np.testing.assert_array_equal(model.run({"x": floats([1, 1])})["y"], [12, 23])


def test_a_download_cache_links_both_files_to_one_folder(path, tmp_path):
    for name in "m.onnx", "data":
        (tmp_path / "snapshot").mkdir(exist_ok=True)
        (tmp_path / "snapshot" / name).symlink_to(path.parent / name)
    assert run(tmp_path / "snapshot" / "m.onnx", x=[1, 1])[0].tolist() == [12, 23]


@pytest.mark.parametrize("location", ["../outside", "{}/outside", "link"])
def test_it_must_be_inside_the_folder(path, tmp_path, location):
    (tmp_path / "outside").write_bytes(bytes(16))
    (path.parent / "link").symlink_to(tmp_path / "outside")
    rewrite(path, location=location.format(tmp_path))
    with pytest.raises(lw.ModelError, match="outside the model's folder"):
        lw.load(path)


@pytest.mark.parametrize(
    "fields",
    [
        {"location": "absent"},
        {"location": "."},
        {"location": "a\0"},
        {"offset": "12"},
        {"offset": "-4"},
        {"offset": "x"},
        {"length": "4"},
    ],
)
def test_a_bad_reference_is_refused(path, fields):
    rewrite(path, **fields)
    with pytest.raises(lw.ModelError, match="initializer 'v'"):
        lw.load(path)


def test_it_is_refused_without_a_path(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    for source in path.read_bytes(), onnx.load(path, load_external_data=False):
        with pytest.raises(lw.ModelError, match="by its path"):
            lw.load(source)
