"""Finds the GPU to test on."""

import numpy as np
import pytest

import lanewise as lw


def full_name(name):
    return lw.to_device(np.zeros(1, np.uint8), name).device


def require_device(name):
    """The full name of a GPU that was asked for. Without it, no test runs."""
    if name == "cpu":
        raise pytest.UsageError("--device takes a GPU; leave it out to test the CPU")
    try:
        return full_name(name)
    except lw.Error as error:
        raise pytest.UsageError(f"--device {name}: {error}") from None
