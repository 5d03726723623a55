"""A device without float64 runs float32 work, and clearly refuses the rest."""

import numpy as np
import pytest

import lanewise as lw
from lanewise.backends.gpu import registry
from tests.support.calls import each_result, every_operator, make_call


@pytest.fixture(autouse=True)
def sources(device, limit, monkeypatch):
    """Takes float64 away, and collects the source of every kernel that is then asked for."""
    limit(has_float64=False)
    found, written = registry.find_device(device), []
    kernel = found.kernel

    def noted(key, write):
        written.append(write())
        return kernel(key, write)

    monkeypatch.setattr(found, "kernel", noted)
    return written


def assert_no_double(sources):
    assert sources
    assert not [source for source in sources if "double" in source]


@every_operator
def test_each_operator_is_near_the_cpus_result(rng, device, sources, name):
    call = make_call(name, rng)
    tensors = {key: lw.to_device(x, device) for key, x in call.tensors.items()}
    results = call.configure(**tensors).run(**tensors)
    for got, expected in zip(each_result(results), each_result(call()), strict=True):
        got, expected = (getattr(y, "values", y) for y in (lw.to_device(got, "cpu"), expected))
        np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-5)
    assert_no_double(sources)


@pytest.mark.usefixtures("routed")
class TestHardCases:
    def test_a_python_float(self, sources):
        assert lw.multiply(np.float32([2, 4]), 0.25).tolist() == [0.5, 1]
        assert_no_double(sources)

    def test_a_long_sum_does_not_drift(self, sources):
        total = lw.reduce(np.full((2**20, 2), 0.1, np.float32), "sum", 0)
        np.testing.assert_allclose(total, 104857.6, rtol=1e-6)
        assert_no_double(sources)

    @pytest.mark.parametrize("unit", [2.0**70, 2.0**-90])
    def test_squares_leave_the_range_of_float32(self, sources, unit):
        y = lw.l2_normalize(np.float32([3 * unit, 4 * unit]), epsilon=0)
        np.testing.assert_allclose(y, [0.6, 0.8], rtol=1e-6)
        assert_no_double(sources)

    def test_batch_norm_subtracts_the_mean_first(self, sources):
        x, mean, var = np.float32([[4096 + 2**-11]]), np.float32([4096]), np.float32([0])
        np.testing.assert_allclose(lw.batch_norm(x, mean, var, epsilon=1e-5), 0.15440809, 1e-6)
        assert_no_double(sources)


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("float64", {}),
        ("complex128", {}),
        ("float64", {"dtype": "float32"}),
        ("float32", {"dtype": "float64"}),
        ("int32", {"scale": 0.3}),
    ],
    ids=str,
)
def test_what_needs_float64_is_refused(device, dtype, options):
    x = lw.TensorInfo((3,), dtype)
    with pytest.raises(lw.ConfigurationError, match=f"^multiply: .*float64.*{device}") as refusal:
        lw.multiply.configure(x, x, **options, device=device)
    assert lw.multiply.validate(x, x, **options, device=device).message == str(refusal.value)


@pytest.mark.parametrize("number", [0.1, 2j, 3])
def test_a_constant_number_is_narrowed_like_any_other(device, sources, number):
    x = lw.to_device(np.float32([1, -2]), device)
    result = lw.multiply.configure(x, lw.Constant(number)).run(x)
    np.testing.assert_allclose(result.numpy(), np.array([1, -2]) * number, rtol=1e-6)
    assert_no_double(sources)
