"""The device that these tests run on, and ways to make it a lesser one."""

import pytest

import lanewise as lw
from lanewise.backends.gpu import registry
from lanewise.runtime.operator import Operator
from tests.support.devices import full_name
from tests.support.routing import route_through


@pytest.fixture(scope="session")
def device(request):
    """The one that `--device` names, or else OpenCL's first."""
    try:
        return request.config.getoption("device") or full_name("opencl")
    except lw.DeviceError as error:
        reason = f"no OpenCL device, so no GPU kernel ran (see `make test-gpu`): {error}"
    pytest.skip(reason)


@pytest.fixture
def routed(device, monkeypatch):
    """Calls on host arrays run on the device."""
    route_through(device, monkeypatch)


@pytest.fixture
def limit(device, monkeypatch):
    """A function that lowers the device's limits."""

    def lower(**limits):
        found = registry.find_device(device)
        monkeypatch.setattr(found, "limits", found.limits._replace(**limits))
        # Operators remember their plans, so these limits get operators of their own.
        for name in lw.__all__:
            if isinstance(operator := getattr(lw, name), Operator):
                monkeypatch.setattr(lw, name, Operator(operator.__wrapped__))

    return lower
