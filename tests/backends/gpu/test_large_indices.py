"""Offsets and counts beyond 32 bits."""

import numpy as np
import pytest

import lanewise as lw

pytestmark = pytest.mark.large


def test_every_pattern_reaches_beyond_2_to_the_31(device):
    count, step = 2**31 + 8, 2**28
    host = np.zeros(count, np.uint8)
    host[3::step] = np.arange(1, 10)
    x = lw.to_device(host, device)

    for view in (slice(3, None, step), slice(2**31 + 3, None, -step)):
        few = host[view]
        assert lw.multiply(x[view], 2).numpy().tolist() == (2 * few).tolist()
        assert lw.reduce(x[view], "sum").numpy() == 45
        unit = few / np.linalg.norm(few)
        np.testing.assert_allclose(lw.l2_normalize(x[view]).numpy(), unit, rtol=1e-6)

    lw.add(x, 1, out=x)
    assert x[-8:].numpy().tolist() == [1, 1, 1, 10, 1, 1, 1, 1]
    assert lw.reduce(x, "sum").numpy() == count + 45
