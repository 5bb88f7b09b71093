import math
from datetime import date, datetime, timedelta

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardfit.errors import InputError
from shardfit.tables.columns import Columns, ReadSettings
from shardfit.tables.dates import date_readings
from shardfit.tables.formats.delimited import DelimitedTable
from shardfit.tables.memory import from_memory, open_memory
from shardfit.tables.numbers import number_readings
from shardfit.tables.spelling import DATES, NUMBERS
from shardfit.tables.values import TEXT

NUMBER, DATE = Columns(numbers=("x",)), Columns(dates=("x",))
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


def days(*parts):
    return (datetime(*parts) - datetime(1970, 1, 1)) / timedelta(days=1)


def column(cells, delimiter="\t"):
    return f"id{delimiter}x\n" + "".join(f'1{delimiter}"{cell}"\n' for cell in cells)


def alone(cell, columns, **settings):
    return from_memory({"x": cell}, columns, ReadSettings(**settings))["x"][0].as_py()


@pytest.mark.parametrize(
    ("value", "spellings"),
    [
        (1250, ["1250", " 1250 ", "$1,250", "1,250.00", "1.250,00 €", "1 250 руб.", "1'250"]),
        (1250, ["1\u202f250,0", "1.25e3", "1,25E+03", "１２５０", "USD 1250", "1250,-", "+1250"]),
        (-12.5, ["-12.5", "−12,5", "(12.50)", "-$12.50", "$-12.50", "12.5-"]),
        (125000, ["1,25,000", "₹1,25,000.00"]),
        (0.125, ["0.125", "0,125", ".125", "12.5%"]),
        (1, ["True", "1."]),
        (1e33, ["1E+033"]),
    ],
)
def test_numbers(value, spellings):
    assert [alone(cell, NUMBER) for cell in spellings] == [value] * len(spellings)


def test_what_is_not_a_number_is_missing_and_counted():
    junk = ["POA", "M10", "12 kg", "1.2.3", "12,34,5", "5-10", "--5", "inf", "1e999", "10²"]
    reader = open_memory(
        {"x": [*junk, "", " ", None, "NA", "nan", "NULL", "3"]}, NUMBER, ReadSettings()
    )
    *missing, last = reader.read_all()["x"].to_pylist()
    assert all(map(math.isnan, missing))
    assert last == 3
    assert reader.unreadable == {"x": len(junk)}


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    ("doubtful", "deciding", "value"),
    [
        ("1.234", "2.5", 1.234),
        ("1.234", "2,5", 1234),
        ("1,234", "2.5", 1234),
        ("1,234", "2,5", 1.234),
    ],
)
def test_a_value_anywhere_in_the_column_settles_its_decimal_mark(read, doubtful, deciding, value):
    cells = [doubtful] * 100
    assert read(column([*cells, deciding], ";"), NUMBER)["x"] == [value] * 100 + [2.5]
    assert read(column([deciding, *cells], ";"), NUMBER)["x"] == [2.5] + [value] * 100


@pytest.mark.parametrize(
    ("cells", "delimiter"),
    [(["", "1.234"], ";"), (["950", "1.234"], "\t"), (["", "1,234"], "\t"), (["", "1.234 €"], "|")],
)
def test_a_doubtful_number_names_the_setting_that_decides_it(read, cells, delimiter):
    with pytest.raises(InputError, match=f"line 3, column 'x': '{cells[1]}' .*decimal ="):
        read(column(cells, delimiter), NUMBER)
    values = {read(column(cells, delimiter), NUMBER, decimal=mark)["x"][1] for mark in ".,"}
    assert values == {1.234, 1234}


def test_doubtful_columns_share_one_more_pass(read, monkeypatch):
    passes, batches = [], DelimitedTable.batches
    monkeypatch.setattr(DelimitedTable, "batches", lambda *a: passes.append(1) or batches(*a))
    table = read("a\tb\tc\n" + "1.234\t5.678\t9.012\n" * 2, Columns(numbers=("a", "b", "c")))
    assert table == {"a": [1.234] * 2, "b": [5.678] * 2, "c": [9.012] * 2}
    assert len(passes) == 2


def test_files_that_programs_write_need_no_setting(read):
    assert read(column(["1.234", "5.678"]), NUMBER)["x"] == [1.234, 5.678]
    assert read(column(["950", "1.234", "1,250"], ","), NUMBER)["x"] == [950, 1.234, 1250]
    assert alone("1.234", NUMBER) == alone(1.234, NUMBER, decimal=",") == 1.234


@pytest.mark.parametrize(
    ("value", "spellings"),
    [
        (days(2026, 1, 31), ["2026-01-31", "2026/1/31", "31/01/2026", "1/31/26", "31.01.2026"]),
        (days(2026, 1, 31), ["31 Jan 2026", "Saturday, January 31st, 2026", "31-JAN-26", "46053"]),
        (days(2026, 1, 31), ["20260131", "1769817600", "1769817600000", date(2026, 1, 31)]),
        (days(2026, 1, 31, 18), ["2026-01-31T18:00:00Z", "2026-01-31 20:00+02:00", "46053.75"]),
        (days(2026, 1, 31, 18), ["1/31/2026 6:00 PM", "31 Jan 2026 13:00:00 -0500"]),
        (days(2026, 1, 1), ["2026-01", "Jan 2026", "01/01/2026"]),
    ],
)
def test_dates(value, spellings):
    assert [alone(cell, DATE) for cell in spellings] == [value] * len(spellings)


@pytest.mark.parametrize("junk", ["soon", "12", "2026-02-30", "13/13/2026", "1/2/3", "0000-00-00"])
def test_what_is_not_a_date_is_missing(junk):
    assert math.isnan(alone(junk, DATE))


@pytest.mark.usefixtures("small_blocks")
def test_day_first_is_settled_by_the_column_or_the_setting(read):
    cells = ["02/01/2026"] * 60
    assert read(column([*cells, "13/01/2026"]), DATE)["x"][0] == days(2026, 1, 2)
    assert read(column([*cells, "01/13/2026"]), DATE)["x"][0] == days(2026, 2, 1)
    assert read(column(cells), DATE, day_first=True)["x"][-1] == days(2026, 1, 2)
    with pytest.raises(InputError, match=r"line 2, column 'x': '02/01/2026' .*day_first"):
        read(column(cells), DATE)


@seeded
@given(
    st.lists(st.integers(-(10**12), 10**12), min_size=1, max_size=5),
    st.sampled_from([",.", ".,", " ,", "'.", "\xa0,"]),
    st.sampled_from(["{}", "${}", "{} €", " {} "]),
)
def test_any_amount_is_read_back_in_any_convention(cents, marks, template):
    spell = str.maketrans(",.", marks)
    cells = [template.format(f"{amount / 100:,.2f}".translate(spell)) for amount in cents]
    table = from_memory({"x": cells}, NUMBER, ReadSettings())
    assert table["x"].to_pylist() == [amount / 100 for amount in cents]


@seeded
@given(
    st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1)),
    st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y"]),
    st.sampled_from([" %H:%M:%S", " %I:%M:%S %p"]),
)
def test_any_moment_is_read_back_in_any_spelling(moment, day, clock):
    value = alone(moment.strftime(day + clock), DATE, day_first=day.startswith("%d"))
    assert value == pytest.approx(days(*moment.timetuple()[:6]), abs=1e-7, rel=0)


@seeded
@given(st.text("0123456789.,-+e:/ $%(t", max_size=12) | st.text(max_size=12))
def test_a_cell_reads_the_same_by_the_fast_cast_as_by_the_parser(cell):
    for columns, readings in ((NUMBER, number_readings), (DATE, date_readings)):
        for european in (False, True):
            both = readings(cell)
            expected = both[not european] if math.isnan(both[european]) else both[european]
            value = alone(cell, columns, decimal=".,"[european], day_first=european)
            assert value == pytest.approx(expected, nan_ok=True)


def assert_cast_agrees(kind, cells):
    for convention in (None, False, True):
        values = kind.cast(pa.array(cells, pa.large_string()), convention)
        for cell, value in zip(cells, values, strict=True):
            readings = kind.readings(cell)
            expected = readings if convention is None else [readings[convention]]
            assert not math.isfinite(value) or set(expected) == {value}, cell


@settings(seeded, max_examples=100)
@given(
    st.lists(
        st.lists(st.sampled_from([*"01.,-+ $€'e", "234", "\xa0", "руб"]), max_size=6).map("".join),
        max_size=8,
    )
)
def test_numbers_read_at_array_speed_are_those_read_one_by_one(cells):
    assert_cast_agrees(NUMBERS, cells)


def test_usual_spellings_are_read_at_array_speed():
    european = ["1.250,5 €", "-1\xa0250,5 руб", "€1250,5"]
    assert NUMBERS.cast(pa.array(european, TEXT), True).tolist() == [1250.5, -1250.5, 1250.5]
    assert NUMBERS.cast(pa.array(["-$1,250.50"], TEXT), False).tolist() == [-1250.5]
    clocks = ["0:05", "12:00:01 AM", "12:30 PM", "6:00:00.5 PM", "23:59:59Z", "24:00"]
    dates = ["31.01.2026", "1/2/26", "2026-01-31", "30.02.2026", "1/31/2026"]
    cells = [f"{day} {clock}" for day in dates for clock in clocks] * 2
    assert_cast_agrees(DATES, cells)
    assert DATES.cast(pa.array(cells, TEXT), True)[2] == days(2026, 1, 31, 12, 30)
