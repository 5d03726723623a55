from collections.abc import Iterator

import pytest

import lanewise as lw


@pytest.fixture(autouse=True)
def _restore_threads() -> Iterator[None]:
    threads = lw.get_threads()
    yield
    lw.set_threads(threads)
