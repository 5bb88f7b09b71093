from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardfit.tables.values import as_category, as_text


@pytest.mark.parametrize(
    ("category", "spellings"),
    [
        ("1", ["1", "1.0", " 1 ", "1.00", "1,0"]),
        ("10", ["10", "10.0"]),
        ("0", ["0", "0.0"]),
        ("2.5", ["2.50", "2,5"]),
        ("true", ["True", "TRUE"]),
        ("Café noir", ["Cafe\u0301 noir", "Café\xa0noir "]),
        ("", ["", " ", None]),
    ],
)
def test_spellings_of_one_category(category, spellings):
    assert as_category(pa.array(spellings)).to_pylist() == [category] * len(spellings)


def test_codes_stay_as_written():
    codes = ["00120", "120", "1234567890123456789", "1234567890123456788", "1E+033", "NA", "1,000"]
    assert as_category(pa.array(codes)).to_pylist() == codes


@pytest.mark.parametrize(
    ("cells", "text"),
    [
        ([1.0, 2.5, float("nan"), None, 681131000000.0], ["1", "2.5", "", "", "681131000000"]),
        ([Decimal("1.50"), Decimal("100.00")], ["1.5", "100"]),
        ([True, None], ["true", ""]),
        (
            [datetime(2026, 1, 31), datetime(2026, 1, 31, 9), None],
            ["2026-01-31", "2026-01-31 09:00:00", ""],
        ),
        ([["a", "é"], None], ['["a", "é"]', ""]),
    ],
)
def test_typed_cells_as_text(cells, text):
    assert as_text(pa.array(cells)).to_pylist() == as_text(cells).to_pylist() == text


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.floats(), max_size=6))
def test_a_float_s_text_does_not_depend_on_its_neighbours_or_container(floats):
    text = as_text(pa.array(floats, pa.float64())).to_pylist()
    assert text == as_text(floats).to_pylist()
    assert [float(cell) for cell in text if cell] == [x for x in floats if x == x]


def test_many_categories_are_spelled_as_each_is_alone():
    letters = [chr(code) for code in (*range(1, 0x600), *range(0x3000, 0x3100), 0x4E00, 0xAC00)]
    numbers = ["1.50", "1.5", "1.", "1.0", "1,5", "1,500", "-0.0", "0.10", "1.05", "TRUE"]
    cells = [*(f"a{letter}{letter}" for letter in letters), *numbers]
    assert as_category(cells).to_pylist() == [as_category([cell])[0].as_py() for cell in cells]
    floats = pa.array([1.0, -0.0, 2.5, 1e-7, 1.5e-30, 1e22, 1e15 + 0.5, None])
    assert as_category(floats) == as_category(as_text(floats))
