"""`--device` notices the faults that it is there to find."""

import numpy as np
import pytest

import lanewise as lw
from lanewise.backends.gpu.executable import Executable

pytestmark = pytest.mark.usefixtures("routed")


def after_each_run(monkeypatch, action):
    run = Executable.run

    def followed(self, arrays):
        run(self, arrays)
        action(*arrays)

    monkeypatch.setattr(Executable, "run", followed)


def test_strides_and_aliases_reach_the_device(monkeypatch):
    x, runs = np.ones((6, 8), np.float32)[::-2, 1::3].T, []
    after_each_run(monkeypatch, lambda *arrays: runs.append(arrays))
    assert lw.add(x, x[::-1], out=np.empty_like(x)).tolist() == (x + x).tolist()
    ((a, b, _),) = runs
    assert (a.strides, b.strides, a.memory) == (x.strides, x[::-1].strides, b.memory)


def test_a_write_to_an_input_is_noticed(monkeypatch):
    after_each_run(monkeypatch, lambda a, b, y: a.copy_from(y))
    with pytest.raises(AssertionError, match="outside `out`"):
        lw.add(np.ones(3), np.ones(3))


def test_an_integer_unlike_the_cpus_is_noticed(monkeypatch):
    after_each_run(monkeypatch, lambda a, b, y: y.copy_from(a))
    with pytest.raises(AssertionError, match="differs from the CPU"):
        lw.add(np.ones(3, np.int16), np.ones(3, np.int16))
