"""How to hold rows out so that the score holds on new ones."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from shardfit.inference.roles import ColumnProfile
from shardfit.inference.suspects import ranks

_MOST_COMPARED = 8
_MOST_YEARS = 40  # dates further apart are of births or buildings, and not of the rows


def choose_validation(
    columns: Sequence[ColumnProfile], keys: Sequence[str], may_use_time: bool
) -> tuple[dict[str, Any], list[str], list[str]]:
    """The recipe's `[validation]` table, the reasons for it, and warnings."""
    table: dict[str, Any] = {}
    reasons, warnings = [], []
    dates = [column for column in columns if _tells_when(column)]
    if dates and may_use_time and all(_agree(dates[0], other) for other in dates[1:]):
        table["time"] = dates[0].name
        reasons.append(
            f"The newest rows by {dates[0].name!r} are held out, as future rows will be."
        )
    elif dates:
        warnings.append(
            f"Rows are held out at random, not by {' or '.join(repr(d.name) for d in dates)}. If "
            "you will predict later rows, the score may flatter: set validation.time in a recipe."
        )
    if keys:
        table["group"] = keys[0]
        effect = (
            "Held-out rows may share it with older ones, as future rows may"
            if "time" in table
            else "Rows that share it stay in one fold, so the score is for values not seen before"
        )
        warnings.append(f"{keys[0]!r} looks like a key that groups rows. {effect}.")
        warnings += [f"{key!r} may be such a key too (validation.group)." for key in keys[1:3]]
    elif alike := _identifying(columns):
        table["duplicates"] = alike
        shown = ", ".join(map(repr, alike))
        among = " among the older rows" if "time" in table else ""
        reasons.append(f"Rows alike in {shown} stay in one fold{among}, whatever their ids.")
    return table, reasons, warnings


def _tells_when(column: ColumnProfile) -> bool:
    if column.role != "date" or column.values is None or np.isnan(column.values).mean() > 0.1:
        return False
    known = column.values[~np.isnan(column.values)]
    first, newer, last = np.quantile(known, [0.01, 0.8, 0.99], method="lower")
    has_older_rows = len(known) >= 50 and np.mean(known < newer) >= 0.5
    return bool(has_older_rows and last - first < 365 * _MOST_YEARS)


def _agree(first: ColumnProfile, second: ColumnProfile) -> bool:
    """Whether two dates put the rows in nearly the same order."""
    assert first.values is not None
    assert second.values is not None
    return bool(np.corrcoef(ranks(first.values), ranks(second.values))[0, 1] > 0.8)


def _identifying(columns: Sequence[ColumnProfile]) -> list[str]:
    """Columns in which few rows are alike, and copies are. A relisting has a new date."""
    texts = [column for column in columns if column.role == "text"]
    lasting = [column for column in columns if column.role not in ("date", "photo")]
    varied = sorted(lasting, key=lambda column: -column.distinct)[:_MOST_COMPARED]
    for candidates in filter(None, (texts, varied)):
        rows = Counter(zip(*(column.cells for column in candidates), strict=True))
        if max(rows.values()) <= max(5, 0.02 * rows.total()):
            return [column.name for column in candidates]
    return []
