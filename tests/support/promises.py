"""Checks of what the interface promises of an operator besides its values."""

import copy
import re

import numpy as np
import pytest

import lanewise as lw
from tests.support.bounds import stored_values
from tests.support.calls import bits


def check_constants(operator, names, expected, **arguments):
    """The named tensors are copied at `configure`, and left out of `run`."""
    originals = {name: copy.deepcopy(arguments.pop(name)) for name in names}
    constants = {name: lw.Constant(tensor) for name, tensor in originals.items()}
    op = operator.configure(**arguments, **constants)
    for tensor in originals.values():
        stored_values(tensor)[...] = 7
    for _ in range(2):
        expected.verify(op.run(**_tensors(arguments)))


def check_in_place(operator, name, expected, **arguments):
    """`out` may be the named operand."""
    op = operator.configure(**arguments, out=arguments[name])
    for run, given in [(operator, arguments), (op.run, _tensors(arguments))] * 2:
        out = arguments[name].copy()
        assert run(**given | {name: out}, out=out) is out
        expected.verify(out)


def check_threads_agree(operator, expected, **arguments):
    one, two = (
        operator.configure(**arguments, threads=n).run(**_tensors(arguments)) for n in (1, 2)
    )
    expected.verify(two)
    identical = bits(one) == bits(two)  # Named, or a failure would print megabytes.
    assert identical


def check_refused(operator, names, /, **arguments):
    """Every way in refuses, naming one of `names`, which is written "this|that"."""
    pattern = rf"^{operator.__name__}: .*\b({names})\b"
    status = operator.validate(**arguments)
    assert not status
    assert re.search(pattern, status.message), status.message
    for way_in in (operator, operator.configure):
        with pytest.raises(lw.ConfigurationError, match=pattern):
            way_in(**arguments)


def denormals(shape):
    return np.full(shape, 1000, np.uint32).view(np.float32)


def check_denormals_survive():
    """On this thread and on the pool's. Compares bits, as a flushing comparison sees only zeros."""
    x = denormals(500_000)
    for doubled in (x * 2, lw.add(x, x)):
        assert (doubled.view(np.uint32) == 2000).all()


def zeros(*shape, dtype="float32"):
    return np.zeros(shape, dtype)


def _tensors(arguments):
    return {k: v for k, v in arguments.items() if isinstance(v, np.ndarray | lw.Quantized)}
