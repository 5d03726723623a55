"""GPUs have no integer beyond 64 bits, so exact products and their scaling are emulated."""

import numpy as np
import pytest

from tests.ops.test_integer_arithmetic import check_exact, edge_values
from tests.support import samples

pytestmark = pytest.mark.usefixtures("routed")


def operands(rng, dtype):
    carries = [2**32 - 1, 2**32, 2**32 + 1, 2**62, 2**63 - 2**31, 255 * 2**55]
    return np.concatenate(
        [edge_values(dtype), np.array(carries, dtype), samples.tensor(rng, (80,), dtype)]
    )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("multiply", {}),
        ("multiply", {"scale": 1 / 255}),
        ("multiply", {"scale": 1 / 255, "overflow": "wrap", "rounding": "zero"}),
        ("multiply", {"scale": 2.0**-7, "rounding": "nearest_up"}),
        ("multiply", {"scale": 2.0**-64}),
        ("multiply", {"scale": 2.0**-100}),
        ("multiply", {"scale": 3.0}),
        ("multiply", {"scale": 1e-9}),
        ("add", {"scale": 0.5}),
        ("subtract", {}),
    ],
    ids=str,
)
@pytest.mark.parametrize(
    ("a", "b"), [("int64", "int64"), ("uint64", "uint64"), ("int64", "uint64")]
)
def test_64_bit_operands_are_exact(rng, a, b, name, options):
    check_exact(name, operands(rng, a)[:, None], operands(rng, b), a, **options)
