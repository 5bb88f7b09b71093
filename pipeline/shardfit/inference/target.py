"""The task, the metric and the rows worth learning from, judged from the target's values."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from shardfit.errors import InputError, suggest
from shardfit.metrics import METRICS, Numbers, Task
from shardfit.prepare.target import MOST_CLASSES
from shardfit.tables.conditions import Condition
from shardfit.tables.spelling import NUMBERS, read_sample
from shardfit.tables.values import as_array, as_category

_USUAL_UNUSABLE = 0.03
_PLACEHOLDER = re.compile(r"1|1{4,}|9{4,}|12345\d*")


@dataclass
class TargetChoice:
    """`values` are the sample's numbers or class codes, with NaN in the rows that won't be used."""

    task: Task
    values: Numbers
    keys: dict[str, Any]
    reasons: list[str] = field(default_factory=list)
    classes: int | None = None


def choose_target(name: str, cells: pa.ChunkedArray, metric: str | None) -> TargetChoice:
    """A `metric` that the user gave decides the task."""
    if metric is not None and metric not in METRICS:
        raise InputError(f"--metric: {metric!r} is not known. {suggest(metric, METRICS)}")
    labels = np.array(as_category(cells).to_pylist(), object)
    numbers, filled = read_sample(as_array(cells), NUMBERS), labels != ""
    if not filled.any():
        raise InputError(f"The target {name!r} is blank in every row that was looked at.")
    known = numbers[~np.isnan(numbers)]
    distinct = len(np.unique(known))
    is_quantity = distinct > 2 and len(known) > (0.3 if distinct > 20 else 0.9) * filled.sum()
    task = METRICS[metric].task if metric else "regression" if is_quantity else "classification"
    if task == "regression" and not len(known):
        raise InputError(
            f"{metric} is for numbers, and {name!r} holds such as {labels[filled][0]!r}."
        )
    choice = (
        _quantity(name, numbers, metric) if task == "regression" else _classes(name, labels, metric)
    )
    is_negative = (numbers < 0) & (choice.keys["metric"] == "rmsle")
    unusable = np.isnan(numbers) | is_negative if task == "regression" else ~filled
    if unusable.any():
        commonest = Counter(labels[unusable]).most_common(3)
        examples = ", ".join(repr(cell[:20]) if cell else "blank" for cell, _ in commonest)
        choice.reasons.append(
            f"Rows with no usable target ({examples}) are set aside: about {unusable.mean():.1%}."
        )
    if unusable.mean() > _USUAL_UNUSABLE:
        most = min(0.99, round(float(1.5 * unusable.mean() + 0.05), 2))
        choice.keys["read"] = {"max_unusable": most}
    return choice


def skewness(values: Numbers) -> float:
    """Of the middle 99%, so that a few wild values don't decide it."""
    known = values[~np.isnan(values)]
    if not len(known):
        return 0.0
    known = known.clip(*np.quantile(known, [0.005, 0.995]))
    known = known / (np.abs(known).max() or 1)
    return float(np.mean((known - known.mean()) ** 3) / (known.std() ** 3 or 1))


def _classes(name: str, labels: np.ndarray, metric: str | None) -> TargetChoice:
    classes, codes = np.unique(labels, return_inverse=True)
    count, filled = int((classes != "").sum()), labels != ""
    if count > MOST_CLASSES or count > max(10, filled.sum() / 2):
        raise InputError(
            f"The target {name!r} is neither a number nor one of a few classes: {filled.sum():,} "
            f"rows have {count:,} values, such as {labels[filled][0][:40]!r}. Choose another "
            "column, or merge its rare values."
        )
    metric = metric or "log_loss"
    reason = f"{name!r} has {count} classes: classification, scored by {metric}."
    return TargetChoice(
        "classification", np.where(filled, codes, np.nan), {"metric": metric}, [reason], count
    )


def _quantity(name: str, numbers: Numbers, metric: str | None) -> TargetChoice:
    known = numbers[~np.isnan(numbers)]
    positive = known[known > 0]
    is_amount = len(positive) >= 0.7 * len(known) and np.mean(known < 0) < 0.02
    # A count has zeros beside its ones and twos. A price has a gap above zero.
    excludes_zero = is_amount and np.quantile(positive, 0.05) > 2
    has_long_tail = (
        is_amount
        and np.quantile(positive, 0.99) > 5
        and (skewness(positive) > max(0.5, abs(skewness(np.log1p(positive)))))
    )
    metric = metric or ("rmsle" if has_long_tail else "rmse")
    reason = f"{name!r} is a number: regression, scored by {metric}"
    reason += ", on its logarithm, so errors count by their ratio." if metric == "rmsle" else "."
    choice = TargetChoice("regression", numbers, {"metric": metric}, [reason])
    if len(np.unique(known)) <= 50 and not (known % 1).any():
        choice.reasons.append("If its values stand for classes, give --metric log_loss.")
    # A condition can't name every column.
    if excludes_zero and has_long_tail and not set(name) & set("=!<>"):
        keep = [f"{name} > 0", *(f"{name} != {value}" for value in _placeholders(positive))]
        for condition in map(Condition.parse, keep):
            holds = np.asarray(condition.holds(pa.array(numbers)))
            choice.values = np.where(holds, choice.values, np.nan)
        choice.keys["keep"] = keep
        choice.reasons.append(
            f"Only rows where {' and '.join(keep)} are used and scored: the rest look like "
            "stand-ins for an unknown amount."
        )
    return choice


def _placeholders(positive: Numbers) -> list[int]:
    """What people type to fill a form, such as 1 or 999999, where it is far from real amounts."""
    low, high = np.quantile(np.log(positive), [0.25, 0.75])
    reach = max(2.5 * (high - low), 2)
    values, counts = np.unique(positive, return_counts=True)
    is_far = (np.log(values) < low - reach) | (np.log(values) > high + reach)
    return [
        int(value)
        for value, count in zip(values[is_far], counts[is_far], strict=True)
        if _PLACEHOLDER.fullmatch(f"{value:.15g}")
        # Real amounts have neighbours.
        and count >= np.sum((positive > value / 3) & (positive < value * 3)) / 2
    ]
