"""Dates as people write them, as days since 1970."""

import math
import re
from contextlib import suppress
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_LONGEST_DATE = 80
_SECONDS_PER_DAY = 86_400
_EPOCH = date(1970, 1, 1).toordinal()
_SPREADSHEET_EPOCH = date(1899, 12, 30).toordinal()
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: str(number)
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, None)
}
_TIME = re.compile(
    r"(?:t|,? (?:at )?)([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?(am|pm)?"
    r" ?(?:z|utc|gmt)?(?:([-+])(\d\d):?(\d\d)?)?$"
)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]? ")
_ORDINAL_SUFFIX = re.compile(r"(?<=\d)(?:st|nd|rd|th)\b")
_SEPARATOR = re.compile(r"[-/., 年月日]+")
_DAY_AND_CLOCK = (
    r"^(?P<day>\d{1,4}[-/.]\d\d?[-/.]\d{1,4})[ T](?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d(?:\.\d+)?))?(?: (?P<half>[AP])M)?Z?$"
)
_FEW_CELLS = 50


def date_readings(cell: str) -> tuple[float, float]:
    """A cell's value if the month comes first, and if the day does; NaN where it has none.

    A time with a zone is moved to UTC, and one without is taken as it stands.
    """
    if len(cell.strip()) > _LONGEST_DATE:
        return math.nan, math.nan
    text = " ".join(cell.lower().split())
    if re.fullmatch(r"\d+(\.\d+)?", text):
        return (days := _counted_days(text)), days
    time_of_day = 0.0
    if clock := _TIME.search(text):
        text, time_of_day = text[: clock.start()], _fraction_of_day(clock)
    text = _ORDINAL_SUFFIX.sub("", _WEEKDAY.sub("", text))
    month_first, day_first = _calendar_days([part for part in _SEPARATOR.split(text) if part])
    return month_first + time_of_day, day_first + time_of_day


def cast_dates(text: pa.Array, day_first: bool | None) -> NDArray[np.float64]:
    """A column of ISO dates, or else the cells of a day and a time, at array speed; or NaN."""
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            moment = pa.timestamp("us", zone)
            text[:_FEW_CELLS].cast(moment)  # A cast that fails is slow, so it had better be short.
            return moments_as_days(text.cast(moment))
    values = np.full(len(text), np.nan)
    if len(text) > _FEW_CELLS:
        parts = pc.extract_regex(text, _DAY_AND_CLOCK)
        values[np.asarray(parts.is_valid())] = _days_and_clocks(parts.drop_null(), day_first)
    return values


def _days_and_clocks(parts: pa.StructArray, day_first: bool | None) -> NDArray[np.float64]:
    """Moments seldom repeat but their days do, so each distinct day is parsed once."""
    days = parts.field("day").dictionary_encode()
    readings = np.array([date_readings(day) for day in days.dictionary.to_pylist()]).reshape(-1, 2)
    if day_first is None:
        readings[readings[:, 0] != readings[:, 1]] = np.nan
    hour, minute, second = (
        pc.utf8_lpad(parts.field(name), 1, "0").cast(pa.float64()).to_numpy()
        for name in ("hour", "minute", "second")
    )
    is_am, is_pm = (np.asarray(pc.equal(parts.field("half"), half)) for half in "AP")
    hour = np.where(is_am | is_pm, hour % 12 + 12 * is_pm, hour)
    clock = ((hour * 60 + minute) * 60 + second) / _SECONDS_PER_DAY
    return np.asarray(readings[days.indices.to_numpy(), int(bool(day_first))] + clock)


def moments_as_days(moments: pa.Array) -> NDArray[np.float64]:
    """Typed dates or timestamps as days since 1970."""
    instants = moments.to_numpy(zero_copy_only=False).astype("datetime64[us]")
    return np.asarray((instants - np.datetime64(0, "us")) / np.timedelta64(1, "D"), np.float64)


def _calendar_days(parts: list[str]) -> tuple[float, float]:
    match parts:
        case [year, month, day] if len(year) == 4 and year.isdecimal():
            days = _days(year, month, day)
        case [month, day, year] if month in _MONTHS:
            days = _days(year, month, day)
        case [day, month, year] if month in _MONTHS:
            days = _days(year, month, day)
        case [first, second, year]:
            return _days(year, first, second), _days(year, second, first)
        case [year, month] if len(year) == 4 and year.isdecimal():
            days = _days(year, month, "1")
        case [month, year] if len(year) == 4:
            days = _days(year, month, "1")
        case _:
            days = math.nan
    return days, days


def _days(year: str, month: str, day: str) -> float:
    if len(year) == 2:
        year = ("20" if year < "69" else "19") + year
    try:
        ordinal = date(int(year), int(_MONTHS.get(month, month)), int(day)).toordinal()
    except (ValueError, OverflowError):
        return math.nan
    return ordinal - _EPOCH if len(year) == 4 else math.nan


def _counted_days(number: str) -> float:
    """A date written as one number, whose length tells what it counts."""
    match len(number.partition(".")[0]):
        case 5:
            return float(number) + _SPREADSHEET_EPOCH - _EPOCH
        case 8:
            return _days(number[:4], number[4:6], number[6:8])
        case 9 | 10:
            return float(number) / _SECONDS_PER_DAY
        case 12 | 13:
            return float(number) / 1000 / _SECONDS_PER_DAY
        case _:
            return math.nan


def _fraction_of_day(clock: re.Match[str]) -> float:
    hour, minute, second, half, zone_sign, zone_hours, zone_minutes = clock.groups("")
    hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour)
    zone = int(zone_sign + "1") * (int(zone_hours or 0) * 60 + int(zone_minutes or 0))
    return ((hours * 60 + int(minute) - zone) * 60 + float(second or 0)) / _SECONDS_PER_DAY
