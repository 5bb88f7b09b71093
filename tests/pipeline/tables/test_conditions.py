import numpy as np
import pyarrow as pa
import pytest

from shardfit.tables.conditions import Condition


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("a > 0", [0, 0, 1, 0]),
        ("a>=0", [0, 1, 1, 0]),
        (" a < -.5e0 ", [1, 0, 0, 0]),
        ("a <= 0", [1, 1, 0, 0]),
        ("a == +2.5", [0, 0, 1, 0]),
        ("a != 0", [1, 0, 1, 1]),
        ("a == '2.50'", [0, 0, 1, 0]),
    ],
)
def test_numbers(written, expected):
    cells = pa.chunked_array([[-1.0, 0.0], [2.5, np.nan]])
    assert Condition.parse(written).holds(cells).to_pylist() == expected


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("state == 'sold'", [1, 1, 0, 0, 0]),
        ('state != ""', [1, 1, 1, 0, 1]),
        ('state == "it\'s > 1"', [0, 0, 0, 0, 1]),
    ],
)
def test_text_is_compared_as_a_category(written, expected):
    cells = pa.array(["sold", " sold ", "Sold", "", "it's > 1"], pa.large_string())
    assert Condition.parse(written).holds(cells).to_pylist() == expected


def test_a_column_may_have_spaces_in_its_name():
    assert Condition.parse("Unit cost (€) >= 3") == Condition("Unit cost (€)", ">=", 3.0)


@pytest.mark.parametrize("written", ["", "a", "> 1", "a = 1", "a > b", "a > 0 and a < 9", "0<a<9"])
def test_anything_else_is_refused(written):
    with pytest.raises(ValueError, match="is not a condition"):
        Condition.parse(written)
