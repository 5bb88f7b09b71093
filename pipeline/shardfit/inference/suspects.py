"""Columns that would make a score flatter: leaks of the target, and keys of related rows."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from shardfit.inference.roles import ColumnProfile
from shardfit.inference.target import TargetChoice
from shardfit.metrics import Numbers

Codes = NDArray[np.intp]

_FEWEST_ROWS = 50
_GIVES_AWAY = 0.95
_SUSPICIOUS = 0.85
_MOST_PAIRED = 40
_MOST_CLASSES = 20
_MOST_WORDS_SEARCHED = 200_000
_WRITTEN_NUMBER = re.compile(r"\d+(?:[,. ]\d{3})*(?:[.,]\d\d?(?!\d))?")


@dataclass(frozen=True)
class Leak:
    """One that `is_evident` is left out. The others are only pointed out."""

    column: str
    reason: str
    is_evident: bool


def find_leaks(columns: Sequence[ColumnProfile], target: TargetChoice) -> list[Leak]:
    used = ~np.isnan(target.values)
    if used.sum() < _FEWEST_ROWS:
        return []
    leaks, outcomes = [], _outcomes(target)
    for column in columns:
        if column.role == "text" and target.task == "regression":
            if (share := _share_quoting(column, target.values)) > 0.1:
                reason = f"it spells out the target in {share:.0%} of rows"
                leaks.append(Leak(column.name, reason, share > 0.5))
        elif (share := _share_explained(column, used, outcomes)) > _SUSPICIOUS:
            reason = f"alone, it explains {share:.0%} of the target"
            # A measurement may be that good in earnest, as a gem's weight is for its price.
            bar = _GIVES_AWAY if column.values is None else 0.98
            leaks.append(Leak(column.name, reason, share > bar))
    if target.task == "regression":
        evident = {leak.column for leak in leaks if leak.is_evident}
        numbers = [c for c in columns if c.role == "number" and c.name not in evident]
        leaks += _paired_leaks(numbers[:_MOST_PAIRED], target.values)
    return list({leak.column: leak for leak in leaks}.values())


def find_keys(columns: Sequence[ColumnProfile], target: TargetChoice) -> list[str]:
    """Columns whose many codes each tie a few rows with like targets, the tightest first."""
    used = ~np.isnan(target.values)
    if used.sum() < _FEWEST_ROWS:
        return []
    outcomes, strengths = _outcomes(target), {}
    for column in filter(_has_small_groups, columns):
        if column.role in ("category", "id") and column.is_code:
            strengths[column.name] = _likeness(_codes(column)[used], outcomes)
        elif column.role == "number" and column.is_whole and column.distinct < column.filled / 2:
            # A quantity says as much through its neighbours as through its exact value.
            exact, near = (_likeness(by(column)[used], outcomes) for by in (_codes, _bins))
            strengths[column.name] = exact - max(0, near) - 0.2
    return sorted((n for n in strengths if strengths[n] > 0.05), key=lambda n: -strengths[n])


def _has_small_groups(column: ColumnProfile) -> bool:
    """Values that many rows share, such as districts, will recur in new rows. A key's may not."""
    if column.distinct < 30 or column.filled < len(column.cells) / 2:
        return False
    is_spread = max(column.counts.values()) < 0.1 * column.filled
    return is_spread and column.filled / column.distinct <= (50 if column.distinct >= 100 else 8)


def _likeness(groups: Codes, outcomes: Numbers) -> float:
    """The correlation of two rows of one group, less what chance could make it."""
    others = np.bincount(groups)[groups] - 1
    weights, paired = (others > 0) / np.maximum(others, 1), np.count_nonzero(others)
    shared = sum(
        weights @ (each * (np.bincount(groups, each)[groups] - each)) for each in outcomes.T
    )
    if not paired or not (variance := np.sum(outcomes**2) / len(groups)):
        return 0.0
    return float(shared / (paired * variance) - 3 * np.sqrt(2 * weights.sum()) / paired)


def ranks(values: Numbers) -> Numbers:
    """From 0 to 1, where equal values share a rank."""
    ordered = np.sort(values)
    places = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")
    return places / (2 * len(values))


def _outcomes(target: TargetChoice) -> Numbers:
    """The used rows' targets as centred columns: their rank, or one for each common class."""
    values = target.values[~np.isnan(target.values)]
    if target.task == "regression":
        columns = ranks(values)[:, None]
    else:
        commonest = np.argsort(-np.bincount(values.astype(int)))[:_MOST_CLASSES]
        columns = (values[:, None] == commonest).astype(float)
    return np.asarray(columns - columns.mean(axis=0))


def _codes(column: ColumnProfile) -> Codes:
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(cell, len(numbers)) for cell in column.cells], np.intp)


def _bins(column: ColumnProfile) -> Codes:
    assert column.values is not None
    count = min(50, len(column.values) // 5)
    return np.where(np.isnan(column.values), count, ranks(column.values) * count).astype(np.intp)


def _share_explained(column: ColumnProfile, used: NDArray[np.bool_], outcomes: Numbers) -> float:
    if column.values is not None:
        return _explained(_bins(column)[used], outcomes)
    # Among many values, like targets mean a key. Only whether the cell is filled is judged then.
    is_few = column.distinct <= max(30, outcomes.shape[1])
    groups = _codes(column) if is_few else np.array([bool(cell) for cell in column.cells], np.intp)
    return _explained(groups[used], outcomes)


def _explained(groups: Codes, outcomes: Numbers) -> float:
    """The share of the variance that the other rows of a row's group predict."""
    others = np.bincount(groups)[groups] - 1
    errors = 0.0
    for outcome in outcomes.T:
        guesses = (np.bincount(groups, outcome)[groups] - outcome) / np.maximum(others, 1)
        errors += np.sum((outcome - guesses) ** 2)
    return float(1 - errors / total) if (total := np.sum(outcomes**2)) else 0.0


def _share_quoting(column: ColumnProfile, values: Numbers) -> float:
    """How much more often a text holds its own row's target than another row's."""
    rows = np.flatnonzero(~np.isnan(values))
    most = np.clip(_MOST_WORDS_SEARCHED // max(1, round(column.words)), _FEWEST_ROWS, 1000)
    rows = rows[:: len(rows) // most + 1]
    written = [set(map(_digits, _WRITTEN_NUMBER.findall(column.cells[row]))) for row in rows]
    targets = [_digits(f"{values[row]:.2f}") for row in rows]
    half = len(rows) // 2
    own, other = (
        sum(target in numbers for target, numbers in zip(order, written, strict=True))
        for order in (targets, targets[half:] + targets[:half])
    )
    return (own - other) / len(rows)


def _digits(number: str) -> str:
    """The whole part, without its thousands marks."""
    return re.sub(r"[.,]\d\d?$|\D", "", number)


def _paired_leaks(columns: Sequence[ColumnProfile], target: Numbers) -> Iterator[Leak]:
    """A column that gives the target with one other, as a price per metre does with the area."""
    rows = np.flatnonzero(~np.isnan(target))
    rows = rows[:: len(rows) // 500 + 1]
    values = {c.name: c.values[rows] for c in columns if c.values is not None}
    wanted = target[rows]
    for first, second in combinations(columns, 2):
        a, b = values[first.name], values[second.name]
        with np.errstate(all="ignore"):
            results = np.array([a * b, a / b, b / a, a + b, a - b, b - a])
            matches = np.abs(results - wanted) < 0.005 * np.minimum(np.abs(wanted), wanted.std())
        if matches.mean(axis=1).max() > 0.8:
            # Of the two, the one that was worked out from the target has the more digits.
            other, derived = sorted([first, second], key=lambda c: (not c.is_whole, c.distinct))
            yield Leak(derived.name, f"with {other.name!r}, it gives the target exactly", True)
