"""Noticing inputs that went wrong: each column's share of missing and unseen values.

What counts as seen, and the shares to expect, come from two halves of a sample of the training
table. Only hashes are stored.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import log
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardfit.errors import InputError
from shardfit.features.feature import Rows
from shardfit.features.terms import Terms
from shardfit.metrics import Numbers
from shardfit.recipes.recipe import Recipe
from shardfit.storage.place import Arrays, Place, nest, unnest
from shardfit.tables.columns import Columns

FILE = "_inputs.arrow"
_WORDY = 0.5  # where more of the values than this are new anyway, their words are watched
_ROWS_FOR_WORDS = 5_000
_JUMP = 0.05
_FALSE_ALARMS = 1e-4
_RARE = 0.001


@dataclass(frozen=True)
class Findings:
    """`jumps` are what `--strict` refuses. `oddities` count cells where training had none."""

    jumps: list[str]
    oddities: list[str]

    def check(self, table: str, strict: bool) -> None:
        if strict and self.jumps:
            raise InputError(f"{table} differs from the training table: {' '.join(self.jumps)}")


@dataclass(frozen=True)
class Watch:
    """A state for each of `names`: its known `values` or `words`, or its `range`."""

    names: Sequence[str]
    states: Sequence[Arrays]

    @classmethod
    def fit(cls, known: pa.Table, later: pa.Table, columns: Columns) -> Self:
        """Learn from `known` what is seen, and from `later` how much to expect unseen."""
        states: list[Arrays] = []
        for name in columns.required:
            state: Arrays = {}
            if name in columns.numbers:
                numbers = known[name].to_numpy()
                state = {"range": np.array([np.fmin.reduce(numbers), np.fmax.reduce(numbers)])}
            elif name in columns.text:
                state = {"values": np.unique(Rows(known).category([name]).hashes)}
                if _shares(later, name, state)[1] > _WORDY:
                    state = {"words": np.unique(Rows(known).words([name]).hashes)}
            states.append(state | {"expected": _shares(later, name, state)})
        return cls(columns.required, states)

    @classmethod
    def read(cls, model: Place, recipe: Recipe) -> Self:
        if not (model / FILE).exists():
            return cls((), ())
        states = unnest((model / FILE).read_arrays())
        return cls(recipe.columns("predict").required, list(states.values()))

    def write(self, model: Place) -> None:
        (model / FILE).write_arrays(nest({str(at): state for at, state in enumerate(self.states)}))

    def count(self, table: pa.Table) -> Numbers:
        """For each column, its missing and unseen rows. Counts of partitions add up."""
        pairs = zip(self.names, self.states, strict=True)
        return np.array([_shares(table, name, state) for name, state in pairs]) * len(table)

    def findings(self, counts: Numbers, rows: int) -> Findings:
        found = Findings([], [])
        for name, what, count, expected in self._each(counts):
            if _has_jumped(min(count / rows, 1), expected, rows):
                found.jumps.append(
                    f"{name!r} has jumped from {expected:.0%} {what} in training "
                    f"to {count / rows:.0%} here."
                )
            elif round(count) and expected < _RARE and "words" not in what:
                found.oddities.append(f"{name!r} is {what} in {round(count):,} of {rows:,} rows.")
        return found

    def _each(self, counts: Numbers) -> Iterator[tuple[str, str, float, float]]:
        for name, state, column in zip(self.names, self.states, counts, strict=True):
            unseen = (
                "out of range" if "range" in state else "unseen" + " words" * ("words" in state)
            )
            for what, count, expected in zip(
                ("missing", unseen), column, state["expected"], strict=True
            ):
                yield name, what, count, expected


def _has_jumped(share: float, expected: float, rows: int) -> bool:
    """Whether the share is beyond chance even for a true share well above that expected."""
    allowed = expected + _JUMP
    if share <= allowed:
        return False
    # Chernoff's bound on the binomial tail, which holds for a handful of rows too.
    surprise = share * log(share / allowed) + (1 - share) * log(
        max(1 - share, 1e-12) / (1 - allowed)
    )
    return rows * surprise > -log(_FALSE_ALARMS)


def _shares(table: pa.Table, name: str, state: Arrays) -> Numbers:
    if not len(table):
        return np.zeros(2)
    cells, unseen = table[name], np.zeros(1)
    if cells.type == pa.float64():
        numbers = cells.to_numpy()
        missing = np.isnan(numbers)
        if "range" in state:
            unseen = (numbers < state["range"][0]) | (numbers > state["range"][1])
    else:
        missing = np.asarray(pc.or_(pc.equal(pc.binary_length(cells), 0), pc.utf8_is_space(cells)))
        if "values" in state:
            unseen = _unknown_share(Rows(table).category([name]), state["values"]) * ~missing
        else:
            some = table.select([name]).take(
                np.arange(0, len(table), len(table) // _ROWS_FOR_WORDS + 1)
            )
            unseen = _unknown_share(Rows(some).words([name]), state["words"])
    return np.array([missing.mean(), unseen.mean()])


def _unknown_share(terms: Terms, known: np.ndarray) -> Numbers:
    """For each row, the share of its terms that aren't known."""
    found = pc.is_in(terms.hashes, pa.array(known)).to_numpy(zero_copy_only=False)
    unknown_before = np.append(0, np.cumsum(~found))
    shares: Numbers = np.diff(unknown_before[terms.starts]) / np.maximum(np.diff(terms.starts), 1)
    return shares
