"""What a fresh process imports, and which instruction set it picks."""

import os
import platform

import pytest

import lanewise as lw
from tests.support.process import reads_proc, run_python


def test_a_first_result_imports_nothing_slow():
    script = """
        x = np.ones((3, 4), np.float32)
        lw.reduce(lw.l2_normalize(lw.multiply(x, x)), "sum")
        report(sorted({"ml_dtypes", "typer", "rich", "torch", "lanewise.bench"} & set(sys.modules)))
    """
    assert run_python(script) == []


@reads_proc
def test_importing_starts_no_thread_and_writes_no_file(tmp_path):
    script = "report(len(os.listdir('/proc/self/task')))"
    assert run_python(script, LANEWISE_CACHE_DIR=tmp_path, OPENBLAS_NUM_THREADS=1) == 1
    assert list(tmp_path.iterdir()) == []


def test_the_target_suits_the_processor_and_the_environment():
    info = lw.system_info()
    baseline = "sse" if platform.machine() == "x86_64" else "neon"
    assert {baseline, info.target} <= set(info.supported_targets)
    assert info.target == (os.environ.get("LANEWISE_TARGET") or info.target)


def test_integer_results_are_the_same_on_every_target():
    script = """
        import hashlib
        rng = np.random.default_rng(0)
        a, b = (
            lw.Quantized(rng.integers(0, 256, (300, 1001), np.uint8), lw.Quantization(scale, 120))
            for scale in (0.031, 0.017)
        )
        q = {"quantization": lw.Quantization(0.00013, 7), "dtype": "int16"}
        results = [
            lw.multiply(a, b, **q),
            lw.add(a, b, **q),
            lw.quantize(a, **q),
            lw.activate(a, "gelu", **q),
            lw.reduce(a, "mean", 1, **q),
            lw.l2_normalize(a, **q),
        ]
        report([lw.system_info().target, [hashlib.sha256(y.values).hexdigest() for y in results]])
    """
    targets = list(lw.system_info().supported_targets)
    used, digests = zip(*(run_python(script, LANEWISE_TARGET=t) for t in targets), strict=True)
    assert list(used) == targets
    assert list(digests) == [digests[0]] * len(targets)


@pytest.mark.parametrize(
    "target", ["pentium", "neon" if platform.machine() == "x86_64" else "avx2"]
)
def test_a_target_that_the_processor_lacks_is_an_error_on_first_use(target):
    script = """
        try:
            lw.add(1.0, np.ones(3))
        except lw.DeviceError as error:
            report(str(error))
    """
    message = run_python(script, LANEWISE_TARGET=target)
    assert "LANEWISE_TARGET" in message
    assert target in message
