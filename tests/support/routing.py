"""Sends the calls of a test that was written for host arrays through a device.

Each call's tensors are mirrored there, and its results come back as the CPU would give them.
On the way, integer and quantized results must equal the CPU's bit for bit.
"""

import functools

import numpy as np

import lanewise as lw
from lanewise.runtime.operator import Operator
from tests.support.bounds import stored_values
from tests.support.calls import each_result
from tests.support.mirror import Mirror


def route_through(device, monkeypatch):
    """Until `monkeypatch` is undone, run every call and configured operator on `device`."""
    router = _Router(device)
    entry, configure = Operator.__call__, Operator.configure

    def routed_entry(operator):
        def call(*args, **kwargs):
            return entry.__get__(operator)(*args, **kwargs)

        return functools.partial(router.run, call, call)

    def routed_configure(operator, *args, **kwargs):
        _, there_args, there_kwargs = router.mirrored(args, kwargs)
        op = configure(operator, *there_args, **there_kwargs, device=device)
        on_cpu = functools.cache(lambda: configure(operator, *args, **kwargs))
        op.run = functools.partial(router.run, op.run, lambda *a, **k: on_cpu().run(*a, **k))
        return op

    monkeypatch.setattr(Operator, "__call__", property(routed_entry, entry.__set__))
    monkeypatch.setattr(Operator, "configure", routed_configure)


class _Router:
    def __init__(self, device):
        self._device = device
        self._is_running = False

    def mirrored(self, args, kwargs):
        mirror = Mirror(_arrays((*args, *kwargs.values())), self._device)
        return mirror, _moved(args, mirror), {k: _moved(v, mirror) for k, v in kwargs.items()}

    def run(self, on_device, on_cpu, /, *args, **kwargs):
        # An operator's first call enters it a second time.
        if self._is_running or not _arrays((*args, *kwargs.values())):
            return on_cpu(*args, **kwargs)
        self._is_running = True
        try:
            return self._run(on_device, on_cpu, args, kwargs)
        finally:
            self._is_running = False

    def _run(self, on_device, on_cpu, args, kwargs):
        mirror, there_args, there_kwargs = self.mirrored(args, kwargs)
        there = on_device(*there_args, **there_kwargs)
        assert {stored_values(each).device for each in each_result(there)} == {self._device}
        mirror.assert_unchanged_outside(_arrays(kwargs.get("out")))

        results = tuple(lw.to_device(each, "cpu") for each in each_result(there))
        if any(stored_values(each).dtype.kind in "biu" for each in results):
            _assert_same_bits(results, each_result(on_cpu(*args, **kwargs)))
        if kwargs.get("out") is not None:
            outs = each_result(kwargs["out"]), each_result(there_kwargs["out"])
            results = tuple(map(_delivered, results, each_result(there), *outs))
        return results if isinstance(there, tuple) else results[0]


def _arrays(value):
    if isinstance(value, tuple):
        return [array for item in value for array in _arrays(item)]
    values = stored_values(value)
    return [values] if isinstance(values, np.ndarray) else []


def _moved(value, mirror):
    if isinstance(value, tuple):
        return tuple(_moved(item, mirror) for item in value)
    if isinstance(value, lw.Quantized):
        return lw.Quantized(mirror[value.values], value.quantization)
    return mirror[value] if isinstance(value, np.ndarray) else value


def _assert_same_bits(results, cpu_results):
    for result, cpu_result in zip(results, cpu_results, strict=True):
        np.testing.assert_array_equal(
            stored_values(result), stored_values(cpu_result), "the device differs from the CPU"
        )


def _delivered(result, there, out, there_out):
    """Fill the host's `out`, and return it if the device returned its twin."""
    if out is not None:
        stored_values(out)[...] = stored_values(result)
    return out if there is there_out else result
