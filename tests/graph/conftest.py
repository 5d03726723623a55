import pytest

import lanewise as lw
from lanewise.backends.cpu import peak


@pytest.fixture(autouse=True)
def _without_measuring_the_peak(monkeypatch):
    """Most tests profile a model only to see what it runs."""
    monkeypatch.setattr(peak, "_TRIALS", 1)


@pytest.fixture
def three_threads():
    before = lw.get_threads()
    lw.set_threads(3)
    yield
    lw.set_threads(before)
