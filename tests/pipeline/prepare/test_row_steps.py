import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal
from pydantic import ValidationError

NUMBERS = {"a": [1, 4, nan], "2nd b": [2, 0, 3]}


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("-a + 2 * `2nd b` ** 2", [7, -4, nan]),
        ("a / `2nd b`", [0.5, nan, nan]),
        ("a // 3 + a % 3", [1, 2, nan]),
        ("a < `2nd b`", [1, 0, nan]),
        ("a > 0 and not `2nd b` == 0", [1, 0, nan]),
        ("max(a, `2nd b`, 2.5)", [2.5, 4, 3]),
        ("first(a, 9) - missing(a)", [1, 4, 8]),
        ("where(`2nd b`, 5, a)", [5, 4, 5]),
        ("sqrt(a - 4)", [nan, 0, nan]),
        ("9 ** 9 ** 9", [nan] * 3),
    ],
)
def test_formulas(apply, formula, expected):
    assert_allclose(apply({"step": "formula", "make": {"x": formula}}, NUMBERS).x, expected)


def test_a_formula_reads_those_before_it(apply):
    made = apply({"step": "formula", "make": {"a": "a + 1", "x": "a * 2"}}, NUMBERS)
    assert_allclose(made.x, [4, 10, nan])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("a.real", "'a.real' is not allowed"),
        ("a[0]", "is not allowed"),
        ("a == 'x'", "is not allowed"),
        ("0 < a < 2", "single comparisons"),
        ("print(a)", "no function 'print'"),
        ("log(a, 2)", "takes 1 argument"),
        ("2nd + a", "backticks"),
        ("-" * 990 + "a", "can't be read"),
    ],
    ids=lambda value: value[:12],
)
def test_anything_but_arithmetic_is_refused(apply, formula, message):
    with pytest.raises(ValidationError, match=message):
        apply({"step": "formula", "make": {"x": formula}}, NUMBERS)


def test_date_parts_match_pandas(apply):
    days = np.append(np.random.default_rng(0).uniform(-20_000, 30_000, 300), nan)
    parts = ["days", "year", "month", "day", "weekday"]
    made = apply(
        {"step": "date", "column": "d", "parts": parts, "since": "1970-01-11"}, {"d": days}
    )
    dates = pd.Series(pd.to_datetime(days, unit="D")).dt
    assert_allclose(made.T, [days - 10, dates.year, dates.month, dates.day, dates.day_of_week])


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"pad": 4, "stop": 2}, ["00", "12", "", "00"]),
        ({"stop": -3}, ["", "12", "", ""]),
        ({"start": -2}, ["12", "45", "", "яб"]),
    ],
)
def test_slices(apply, keys, expected):
    step = {"step": "slice", "column": "c", "into": "x"} | keys
    assert apply(step, {"c": ["12.0", "12345", "", "яб"]}).x.tolist() == expected


def test_sentinels(apply):
    made = apply({"step": "sentinel", "columns": "a", "values": [4, 9]}, NUMBERS)
    assert_array_equal(made.a, [1, nan, nan])


def test_filled_cells_are_counted_in_text_and_numbers(apply):
    step = {"step": "count_filled", "columns": ["a", "t"], "into": "x"}
    assert apply(step, NUMBERS | {"t": ["x", " ", ""]}).x.tolist() == [2, 1, 0]


def test_characters_are_counted_in_any_script(apply):
    kinds = ["punctuation", "digits", "capitals", "symbols"]
    made = apply(
        {"step": "count_characters", "column": "t", "kinds": kinds}, {"t": ["«ВАЗ» 21, ₽", ""]}
    )
    assert made.to_numpy().tolist() == [[3, 2, 3, 1], [0] * 4]


def test_ordered_categories(apply):
    step = {"step": "order", "columns": "q", "levels": ["NA", "Fa", "Gd"], "suffix": "_rank"}
    assert_array_equal(apply(step, {"q": [" Gd", "NA", "", "odd"]}).q_rank, [2, 0, nan, nan])


def test_imputing_from_a_column_and_then_a_constant(apply):
    step = {"step": "impute", "columns": "a", "source": "b", "value": 0}
    assert apply(step, {"a": [1, nan, nan], "b": [5, 6, nan]}).a.tolist() == [1, 6, 0]
