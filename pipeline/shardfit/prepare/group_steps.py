"""Cleaning steps that store a figure for each value of a key, and look it up."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, model_validator

from shardfit.metrics import Numbers
from shardfit.prepare.step import LEARNED, Columns, EachColumn, LearnedStep
from shardfit.prepare.summaries import Sample, Totals, matrix_of, positions, row_keys, values_at
from shardfit.settings import OneOrMore, Role
from shardfit.tables.values import TEXT, as_text

Statistic = Literal["count", "mean", "deviation", "min", "max", "median"]
Make = Callable[[pa.Table], Columns]

_IS_LONE = "_is_lone"


def _totals(table: pa.Table, by: Sequence[str], columns: Sequence[str]) -> Totals:
    return Totals.of(row_keys(table, by), matrix_of(table, columns), by)


class Counting(EachColumn, LearnedStep):
    """A step that counts the training rows of each value of each of its columns."""

    takes = "text"

    def summarise(self, table: pa.Table) -> dict[str, Totals]:
        return {name: _totals(table, [name], ()) for name in self.columns}

    def merge(self, summaries: Sequence[dict[str, Totals]]) -> dict[str, Totals]:
        return {name: Totals.merged([s[name] for s in summaries], [name]) for name in self.columns}

    def finish(self, summary: dict[str, Totals]) -> pa.Table:
        # A value that was seen once counts as one that never was, so it need not be stored.
        repeated = [
            (each.keys[each.rows > 1], each.rows[each.rows > 1]) for each in summary.values()
        ]
        keys, rows = zip(*repeated, strict=True)
        return pa.table(
            {
                "keys": pa.array(keys, pa.large_list(pa.uint64())),
                "rows": pa.array(rows, pa.large_list(pa.float64())),
            }
        )

    def counter(self, state: pa.Table) -> Callable[[pa.Table], dict[str, Numbers]]:
        stored = {
            name: (state["keys"][at].values.to_numpy(), state["rows"][at].values.to_numpy())
            for at, name in enumerate(self.reads)
        }
        return lambda table: {
            name: values_at(rows, positions(keys, row_keys(table, [name])), default=1.0)
            for name, (keys, rows) in stored.items()
        }


class Frequency(Counting):
    """The training rows that hold a value, as `COLUMN_count`. An unseen value counts itself."""

    gives = "number"

    step: Literal["frequency"]

    @property
    def ending(self) -> str:
        return "_count"

    def bind(self, state: pa.Table) -> Make:
        count = self.counter(state)
        return lambda table: {name + self.ending: pa.array(n) for name, n in count(table).items()}


class PoolRare(Counting):
    """Put `value` in place of the values that fewer than `min_rows` training rows hold."""

    gives = "text"

    step: Literal["pool_rare"]
    min_rows: int = Field(10, ge=2)
    value: str = "rare"

    def bind(self, state: pa.Table) -> Make:
        count, pooled = self.counter(state), pa.scalar(self.value, TEXT)
        return lambda table: {
            name: pc.if_else(rows < self.min_rows, pooled, as_text(table[name]))
            for name, rows in count(table).items()
        }


def keyed(state: pa.Table, by: Sequence[str]) -> Callable[[pa.Table], dict[str, Numbers]]:
    """Look rows up in a state whose first column has rising keys. An unseen key is missing.

    So is a key for the one row that it was learned from. That row's figures would be its own
    values, which a new row never gets, and a score over folds would not hold on new rows.
    """
    keys, *columns = (column.to_numpy() for column in state.columns)
    stored = dict(zip(state.column_names[1:], columns, strict=True))
    is_lone = stored.pop(_IS_LONE, None)

    def find(table: pa.Table) -> dict[str, Numbers]:
        found = positions(keys, row_keys(table, by))
        if is_lone is not None and LEARNED in table.column_names:
            own = np.flatnonzero(table[LEARNED].fill_null(False))
            found[own[is_lone[found[own]]]] = -1
        return {name: values_at(values, found) for name, values in stored.items()}

    return find


class GroupStatistics(LearnedStep):
    """Figures of the training rows with a row's key: `COLUMN_STATISTIC_by_KEY`, `count_by_KEY`."""

    step: Literal["group_statistics"]
    by: OneOrMore[str]
    columns: tuple[str, ...] | OneOrMore[str] = ()
    statistics: OneOrMore[Statistic] = ("mean",)

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        if not self.columns and set(self.statistics) != {"count"}:
            raise ValueError(f"Name the `columns` to take {list(self.statistics)} of.")
        return self

    @property
    def reads(self) -> Mapping[str, Role]:
        return {**dict.fromkeys(self.by, "text"), **dict.fromkeys(self.columns, "number")}

    @property
    def makes(self) -> Mapping[str, Role]:
        return dict.fromkeys(self._outputs, "number")

    @property
    def _outputs(self) -> dict[str, tuple[Statistic, int]]:
        key = "_".join(self.by)
        outputs: dict[str, tuple[Statistic, int]] = {}
        for statistic in self.statistics:
            if statistic == "count":
                outputs[f"count_by_{key}"] = statistic, 0
                continue
            for at, name in enumerate(self.columns):
                outputs[f"{name}_{statistic}_by_{key}"] = statistic, at
        return outputs

    def summarise(self, table: pa.Table) -> tuple[Totals, list[Sample]]:
        keys = row_keys(table, self.by)
        sampled = self.columns if "median" in self.statistics else ()
        samples = [Sample.known(table, name, keys) for name in sampled]
        return Totals.of(keys, matrix_of(table, self.columns), self.by), samples

    def merge(
        self, summaries: Sequence[tuple[Totals, list[Sample]]]
    ) -> tuple[Totals, list[Sample]]:
        groups, samples = zip(*summaries, strict=True)
        return Totals.merged(groups, self.by), [*map(Sample.merged, zip(*samples, strict=True))]

    def finish(self, summary: tuple[Totals, list[Sample]]) -> pa.Table:
        groups, samples = summary
        medians = map(Sample.medians, samples)
        found = {
            "count": groups.rows[None],
            "mean": groups.means.T,
            "deviation": groups.deviations.T,
            "min": groups.low.T,
            "max": groups.high.T,
            "median": np.array([values_at(m, positions(keys, groups.keys)) for keys, m in medians]),
        }
        outputs = {name: found[statistic][at] for name, (statistic, at) in self._outputs.items()}
        return pa.table({"key": groups.keys, _IS_LONE: groups.rows == 1} | outputs)

    def bind(self, state: pa.Table) -> Make:
        find = keyed(state, self.by)
        return lambda table: {name: pa.array(values) for name, values in find(table).items()}


class ClusterValues(LearnedStep):
    """Sorts a category's values into `clusters` by k-means on their rows' means of `using`."""

    step: Literal["cluster"]
    column: str
    using: OneOrMore[str]
    clusters: int = Field(8, ge=2, le=1_000)
    into: str

    @property
    def reads(self) -> Mapping[str, Role]:
        return {self.column: "text", **dict.fromkeys(self.using, "number")}

    @property
    def makes(self) -> Mapping[str, Role]:
        return {self.into: "number"}

    def summarise(self, table: pa.Table) -> Totals:
        return _totals(table, [self.column], self.using)

    def merge(self, summaries: Sequence[Totals]) -> Totals:
        return Totals.merged(summaries, [self.column])

    def finish(self, summary: Totals) -> pa.Table:
        from sklearn.cluster import KMeans

        rows = summary.known.sum(axis=0).clip(1)
        gaps = np.nan_to_num(summary.means - summary.sums.sum(axis=0) / rows)
        spread = np.sqrt((summary.squares + summary.known * gaps**2).sum(axis=0) / rows)
        # Rounded, so that the order in which partitions were added up can't tip a tie.
        profiles = (gaps / np.where(spread > 0, spread, 1)).round(6)
        labels = np.zeros(len(profiles))
        if (clusters := min(self.clusters, len(np.unique(profiles, axis=0)))) > 1:
            means = KMeans(clusters, n_init=5, random_state=0)
            labels += means.fit_predict(profiles, sample_weight=summary.rows)
        return pa.table({"key": summary.keys, _IS_LONE: summary.rows == 1, "cluster": labels})

    def bind(self, state: pa.Table) -> Make:
        find = keyed(state, [self.column])
        return lambda table: {self.into: pa.array(find(table)["cluster"])}
