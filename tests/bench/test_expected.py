import numpy as np
import pytest

from lanewise.bench import expect
from lanewise.bench.expected import mismatch


@pytest.mark.parametrize("size", [5, 100_000])
@pytest.mark.parametrize("position", [0, -1])
@pytest.mark.parametrize("damage", [1.01, np.nan])
def test_a_wrong_element_at_either_end_is_found(size: int, position: int, damage: float) -> None:
    x = np.linspace(1, 2, size, dtype=np.float32)
    result = x * x
    expected = expect(np.square, x, like=result)
    assert expected.mismatch(result) is None
    result[position] *= damage
    assert expected.mismatch(result)


def test_bfloat16_precision_does_not_pass_for_float32() -> None:
    x = np.linspace(1, 2, 100, dtype=np.float32)
    truncated = (x.view(np.uint32) & 0xFFFF0000).view(np.float32)
    assert expect(np.positive, x, like=x).mismatch(truncated)


def test_integers_must_be_nearest_but_a_tie_may_go_either_way() -> None:
    expected = expect(np.positive, [2.5, 7.0], like=np.empty(2, np.uint8))
    assert expected.mismatch(np.array([2, 7])) is None
    assert expected.mismatch(np.array([3, 7])) is None
    assert expected.mismatch(np.array([3, 6])) == "element 1 is 6, expected 7"


def test_every_result_is_checked() -> None:
    x = np.ones(3)
    expected = [expect(np.positive, x, like=x), expect(np.negative, x, like=x)]
    assert mismatch((x, -x), expected) is None
    assert mismatch((x, x), expected)
    assert mismatch((x, -x[:2]), expected)
    assert mismatch(x, expected)
