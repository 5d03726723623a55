"""What a fresh process imports, finds and compiles, and what it says when a driver is missing."""

import numpy as np
import pytest

import lanewise as lw
from tests.backends.test_kernel_cache import DAMAGE, entries
from tests.support.process import report_of, run_python, start_python

WORK = """
    x = np.arange(1000, dtype=np.int32)
    y = lw.to_device(x, os.environ["DEVICE"])
    assert (lw.multiply(y, y, overflow="wrap").numpy() == x * x).all()
    report(lw.system_info().kernels_compiled)
"""

ASK = """
    try:
        lw.to_device(np.ones(3), os.environ["DEVICE"])
    except lw.DeviceError as error:
        report([str(error), lw.devices()])
"""


def assert_missing(kind, advice, setup="", **environment):
    message, listed = run_python(f"\n    {setup}{ASK}", DEVICE=kind, **environment)
    assert advice in message
    assert listed[0] == "cpu"
    assert not [name for name in listed if name.startswith(kind)]


def test_work_on_the_cpu_imports_no_driver():
    script = """
        lw.reduce(lw.to_device(np.ones(3), "cpu"), "sum")
        lw.sync(), lw.release_memory(), lw.system_info()
        report(sorted({"pyopencl", "cuda"} & set(sys.modules)))
    """
    assert run_python(script) == []


@pytest.mark.parametrize(("kind", "module"), [("opencl", "pyopencl"), ("cuda", "cuda")])
def test_a_missing_extra_is_named(kind, module):
    assert_missing(kind, f"[{kind}]", f"sys.modules['{module}'] = None")


def test_a_missing_opencl_driver_is_named(tmp_path):
    pytest.importorskip("pyopencl", reason="no pyopencl (see `make test-gpu`)")
    assert_missing("opencl", "pocl-opencl-icd", OCL_ICD_VENDORS=tmp_path, OCL_ICD_FILENAMES=None)


def test_a_missing_nvidia_gpu_is_named():
    pytest.importorskip("cuda.bindings", reason="no cuda-bindings (see `make test-gpu`)")
    assert_missing("cuda", "NVIDIA", CUDA_VISIBLE_DEVICES="")


@pytest.mark.parametrize("name", ["tpu", "opencl:", "cuda:-1", "opencl:99", "cuda:99", ""])
def test_a_device_that_does_not_exist(name):
    x = lw.TensorInfo((3,), "float32")
    with pytest.raises(lw.DeviceError):
        lw.to_device(np.ones(3), name)
    with pytest.raises(lw.DeviceError):
        lw.add.configure(x, x, device=name)
    assert not lw.add.validate(x, x, device=name)


def test_binaries_are_shared_between_processes_and_survive_damage(device, tmp_path):
    def start():
        return start_python(WORK, DEVICE=device, LANEWISE_CACHE_DIR=tmp_path)

    # Racing processes may each compile only some, and find the rest on disk.
    compiled = sum(map(report_of, [start() for _ in range(4)]))
    cold = len(entries(tmp_path))
    assert compiled >= cold > 0
    for damage in ("truncated", "middle_bit_flipped"):
        for path in entries(tmp_path):
            path.write_bytes(DAMAGE[damage](path.read_bytes()))
        assert report_of(start()) == cold
    assert report_of(start()) == 0


def test_a_forked_child_is_refused_and_its_parent_carries_on(device):
    script = """
        x = lw.to_device(np.ones(3, np.float32), os.environ["DEVICE"])
        lw.add(x, x).sync()
        if not os.fork():
            try:
                lw.add(x, x).numpy()
            except lw.DeviceError as error:
                os._exit(0 if "fork" in str(error) else 1)
            os._exit(2)
        report([os.wait()[1], lw.add(x, x).numpy().tolist()])
    """
    quiet = "ignore::DeprecationWarning"  # Python warns of any fork beside threads.
    assert run_python(script, DEVICE=device, PYTHONWARNINGS=quiet) == [0, [2, 2, 2]]
