"""Whether a target's whole numbers stand for classes, judged from the rows that hold them.

Rows with neighbouring quantities resemble each other. Rows with neighbouring codes do not.
"""

from collections.abc import Sequence
from zlib import crc32

import numpy as np

from shardfit.inference.roles import ColumnProfile
from shardfit.inference.suspects import ranks
from shardfit.metrics import Numbers
from shardfit.prepare.target import MOST_CLASSES

_FEWEST_VALUES = 10
_FEWEST_ROWS = 10
_MOST_COLUMNS = 100
_BUCKETS = 1024
_CHARACTERS = 200


def are_class_codes(values: Numbers, columns: Sequence[ColumnProfile]) -> bool:
    """True where the inputs tell each value from the others, its neighbours no less than any."""
    rows = np.flatnonzero(~np.isnan(values))
    distinct, codes, counts = np.unique(values[rows], return_inverse=True, return_counts=True)
    common = counts >= _FEWEST_ROWS
    if (distinct % 1).any() or len(distinct) > MOST_CLASSES or common.sum() < _FEWEST_VALUES:
        return False
    if any(_names_owner(column, rows, codes) for column in columns[:_MOST_COLUMNS]):
        return False
    # Each value's rows are dealt into two halves, so that chance makes none resemble itself.
    order = np.argsort(codes, kind="stable")
    groups = 2 * codes[order] + np.arange(len(rows)) % 2
    means = _means(columns, rows[order], groups, 2 * len(distinct))
    first, second = (_directions(means[half::2][common]) for half in (0, 1))
    likeness = first @ second.T
    own, neighbours = np.diag(likeness), np.r_[np.diag(likeness, 1), np.diag(likeness, -1)]
    is_told_apart = np.mean(own > np.quantile(likeness, 0.9, axis=1)) >= 0.8
    usual = np.median(likeness)
    return bool(is_told_apart and np.mean(neighbours) - usual < 0.15 * (np.median(own) - usual))


def _names_owner(column: ColumnProfile, rows: np.ndarray, codes: np.ndarray) -> bool:
    """Whether the target belongs to something that recurs, as an age does to a customer.

    Any quantity's values can then be told apart, by whose they are.
    """
    if not codes.max() + 1 < column.distinct <= column.filled / 2:
        return False
    pairs = {(column.cells[row], code) for row, code in zip(rows, codes.tolist(), strict=True)}
    return len(pairs) < 1.5 * column.distinct


def _means(
    columns: Sequence[ColumnProfile], rows: np.ndarray, groups: np.ndarray, count: int
) -> Numbers:
    """For each group, the mean of every number's rank and of every hashed word, at one scale."""
    words, numbers = np.zeros((count, _BUCKETS)), []
    for column in columns[:_MOST_COLUMNS]:
        if column.values is not None:
            numbers.append(np.bincount(groups, ranks(column.values[rows]) * np.sqrt(12), count))
        elif column.role in ("text", "category", "path"):
            for group, row in zip(groups.tolist(), rows.tolist(), strict=True):
                for word in column.cells[row][:_CHARACTERS].split():
                    words[group, crc32(word.encode()) % _BUCKETS] += 1
    words /= np.sqrt(words.sum(axis=0) / len(rows) + 1 / _BUCKETS)
    sizes = np.bincount(groups, minlength=count).clip(1)
    return np.asarray(np.column_stack([words, *numbers]) / sizes[:, None])


def _directions(means: Numbers) -> Numbers:
    centred = means - means.mean(axis=0)
    return np.asarray(centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-9))
