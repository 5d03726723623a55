import pytest

import lanewise as lw
from lanewise.bench import case, column


def test_product_zip_and_concatenation_compose() -> None:
    dataset = column("a", 1, 2).zip(column("b", 3, 4)) * column("c", 5, 6) + case(a=7)
    assert list(dataset) == [
        {"a": 1, "b": 3, "c": 5},
        {"a": 1, "b": 3, "c": 6},
        {"a": 2, "b": 4, "c": 5},
        {"a": 2, "b": 4, "c": 6},
        {"a": 7},
    ]


def test_zip_needs_equal_lengths() -> None:
    with pytest.raises(lw.ConfigurationError, match="2 and 1"):
        column("a", 1, 2).zip(column("b", 3))


def test_a_parameter_cannot_be_set_twice() -> None:
    with pytest.raises(lw.ConfigurationError, match="both sides set a"):
        case(a=1) * case(a=2)
