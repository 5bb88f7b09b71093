"""What each column holds, judged from its cells and never from its name."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardfit.tables.dates import date_readings
from shardfit.tables.numbers import is_number
from shardfit.tables.spelling import DATES, MISSING, NUMBERS, Kind, read_sample

ColumnRole = Literal["id", "text", "category", "path", "number", "date", "photo", "unusable"]

_NEARLY_ALL = 0.9
_KEY_REPEATS = 0.25  # for each row of the whole table
_TELLING_REPEATS = 10
_CELLS_TRIED = 300
_CHARACTERS_TRIED = 1000
_NOTHING = MISSING | {"-", "?"}
_SEPARATORS = " > ", " / ", " | ", " » ", "::", ">", "/", "|", "\\"
_PHOTO = re.compile(r"\.(jpe?g|png|webp|gif|bmp|tiff?)$", re.IGNORECASE)
_UNSPACED_SCRIPT = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")
_DIGIT_CODE = re.compile(r"\d+(-\d+)?")


@dataclass(frozen=True)
class ColumnProfile:
    """A column of a sample.

    `cells` are trimmed text. `values` are its numbers, or days since 1970, with NaN for the rest.
    `detail` is a path's separator, or why the column is unusable.
    The sample is `share` of the rows that were read.
    """

    name: str
    role: ColumnRole
    cells: list[str] = field(repr=False)
    counts: Counter[str] = field(repr=False)
    values: NDArray[np.float64] | None = field(default=None, repr=False)
    detail: str = ""
    share: float = 1.0

    @cached_property
    def filled(self) -> int:
        return self.counts.total()

    @property
    def distinct(self) -> int:
        return len(self.counts)

    @cached_property
    def examples(self) -> list[str]:
        """A few hundred filled cells, from all over the sample."""
        nothing = {cell for cell in self.counts if len(cell) < 5 and cell.lower() in _NOTHING}
        filled = [cell for cell in self.cells if cell and cell not in nothing]
        return filled[:: len(filled) // _CELLS_TRIED + 1]

    @cached_property
    def words(self) -> float:
        """The mean in a filled cell. Two characters of a script without spaces count as one."""

        def count(cell: str) -> float:
            start = cell[:_CHARACTERS_TRIED]
            words = len(start.split()) + len(_UNSPACED_SCRIPT.findall(start)) / 2
            return words * len(cell) / len(start)

        return _mean(map(count, self.examples))

    @property
    def is_code(self) -> bool:
        """Whether its cells are labels made for machines, such as `TA-00120`."""
        return _nearly_all(lambda c: " " not in c and any(map(str.isdigit, c)), self.examples)

    @cached_property
    def is_whole(self) -> bool:
        return self.values is not None and not np.nansum(self.values % 1)


def profile_column(
    name: str, column: pa.Array | pa.ChunkedArray, share: float = 1.0, may_be_id: bool = True
) -> ColumnProfile:
    cells = [cell.strip() for cell in column.to_pylist()]
    counts = Counter(cells)
    counts.pop("", None)
    profile = ColumnProfile(name, "category", cells, counts, share=share)
    if not counts:
        return replace(profile, role="unusable", detail="it is empty")
    if len(counts) == 1 and profile.filled == len(cells):
        return replace(profile, role="unusable", detail="it has one value")
    examples = profile.examples
    if _are_dates(examples):
        return replace(profile, role="date", values=_read(cells, DATES))
    if _are_numbers(examples):
        number = replace(profile, role="number", values=_read(cells, NUMBERS))
        judged = _numeric(number)
        return judged if may_be_id or judged.role != "id" else number
    if _nearly_all(lambda cell: _PHOTO.search(cell[-5:]), examples):
        return replace(profile, role="photo")
    judged = _textual(profile)
    return judged if may_be_id or judged.role != "id" else profile


def _are_dates(cells: list[str]) -> bool:
    # A bare number can be read as a date too. Only 20260131 is evidently one.
    def is_date(cell: str) -> bool:
        is_bare = is_number(cell) and not re.fullmatch(r"(19|20)\d{6}", cell)
        return not is_bare and not np.isnan(date_readings(cell)).all()

    return _nearly_all(is_date, cells)


def _are_numbers(cells: list[str]) -> bool:
    """One stand-in such as `POA` may fill any share of a column of varied numbers."""
    counts = Counter(cells)
    others = Counter({cell: count for cell, count in counts.items() if not is_number(cell)})
    is_varied = len(counts) - len(others) >= 10
    excused = max(others.values(), default=0) if is_varied else 0
    return bool(cells) and len(cells) - others.total() >= _NEARLY_ALL * (len(cells) - excused)


def _numeric(profile: ColumnProfile) -> ColumnProfile:
    if not (profile.is_whole and _nearly_all(_DIGIT_CODE.fullmatch, profile.examples, 0.99)):
        return profile
    cells = profile.examples
    widths = Counter(map(len, cells))
    width, share = widths.most_common(1)[0][0], max(widths.values()) / len(cells)
    is_round = _mean(cell.endswith("0") for cell in cells) > 0.5
    is_padded = _mean(len(cell) > 1 and cell[0] == "0" for cell in cells) > 0.02
    is_fixed = share > 0.98 and width >= 5 and not is_round
    if _is_unique(profile) and (is_padded or (is_fixed and width >= 7) or _is_serial(profile)):
        return replace(profile, role="id", values=None)
    if is_padded or width > 15 or (is_fixed and profile.distinct < profile.filled / 2):
        return replace(profile, role="category", values=None)
    return profile


def _is_serial(profile: ColumnProfile) -> bool:
    """Whether whole numbers repeat far less than measurements so close together would."""
    assert profile.values is not None
    values = profile.values[~np.isnan(profile.values)]
    if np.ptp(values) < 1.1 * profile.distinct:
        return True
    low, high = np.quantile(values, [0.25, 0.75])
    expected_repeats = len(values) ** 2 / (4 * (high - low + 1))
    return bool(expected_repeats > 7 + 5 * (profile.filled - profile.distinct))


def _textual(profile: ColumnProfile) -> ColumnProfile:
    if separator := _separator(profile):
        return replace(profile, role="path", detail=separator)
    words, variety = profile.words, profile.distinct / profile.filled
    if (words >= 1.8 and variety > 0.3) or (words >= 4 and profile.distinct > 50):
        return replace(profile, role="text")
    if _is_unique(profile):
        return replace(profile, role="id")
    if profile.distinct == profile.filled >= 20:
        return replace(profile, role="unusable", detail="no value occurs twice")
    return profile


def _separator(profile: ColumnProfile) -> str | None:
    """The mark between levels, where the first level is shared by several whole paths."""
    cells = profile.examples
    lines = [cell for cell in cells if "://" not in cell and "\n" not in cell]
    for mark in _SEPARATORS:
        if sum(mark in cell for cell in lines) >= 0.6 * len(cells) > 0:
            tops = {cell.partition(mark)[0] for cell in profile.counts}
            is_short = _mean(len(cell.split()) / (cell.count(mark) + 1) for cell in cells) < 5
            if is_short and 1.5 * len(tops) <= profile.distinct < _NEARLY_ALL * profile.filled:
                return mark
    return None


def _is_unique(profile: ColumnProfile) -> bool:
    """Nearly so: exports repeat a few rows. A thin sample shows few of a key's repeats."""
    repeats = profile.filled - profile.distinct
    is_key = repeats >= _TELLING_REPEATS and repeats > _KEY_REPEATS * profile.filled * profile.share
    return profile.distinct >= _NEARLY_ALL * len(profile.cells) and not is_key


def _read(cells: list[str], kind: Kind) -> NDArray[np.float64]:
    return read_sample(pa.array(cells, pa.large_string()), kind)


def _nearly_all(
    holds: Callable[[str], object], cells: list[str], share: float = _NEARLY_ALL
) -> bool:
    """It stops as soon as too many have failed."""
    failures = 0
    for cell, count in Counter(cells).items():
        failures += 0 if holds(cell) else count
        if (len(cells) - failures) / len(cells) < share:
            return False
    return bool(cells)


def _mean(values: Iterable[float]) -> float:
    listed = list(values)
    return sum(listed) / len(listed) if listed else 0.0
