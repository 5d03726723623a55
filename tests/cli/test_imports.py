import subprocess
import sys


def modules_after(code: str) -> set[str]:
    script = f"{code}; import sys; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_the_library_leaves_the_tools_out() -> None:
    tools = {"lanewise.bench", "lanewise.cli", "typer", "rich"}
    assert not tools & modules_after("import lanewise")


def test_the_tools_leave_the_peers_out_until_they_are_used() -> None:
    code = "import lanewise.cli; lanewise.bench.sweep.built_in_rows()"
    assert not {"torch", "onnx", "onnxruntime", "openvino", "cv2"} & modules_after(code)
