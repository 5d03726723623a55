"""Fixtures for the whole suite, and a kernel cache that is never the user's own."""

import os
import tempfile
import zlib

import numpy as np
import pytest

pytest.register_assert_rewrite("tests.support")


def pytest_addoption(parser):
    parser.addoption("--seed", type=int, default=0, help="draw other random cases")


def pytest_configure(config):
    # Workers inherit the controller's folder, so each kernel is compiled once between them.
    if not hasattr(config, "workerinput"):
        cache = tempfile.TemporaryDirectory(prefix="lanewise-tests-")
        config.add_cleanup(cache.cleanup)
        os.environ["LANEWISE_CACHE_DIR"] = cache.name


@pytest.fixture
def rng(request):
    """A generator seeded by the test's name, so a failure repeats when the test runs alone."""
    name = zlib.crc32(request.node.name.encode())
    return np.random.default_rng([name, request.config.getoption("seed")])
