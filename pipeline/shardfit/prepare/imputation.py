"""Cleaning steps that fill in missing numbers."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, Self

import numpy as np
import pyarrow as pa
from pydantic import model_validator

from shardfit.metrics import Numbers
from shardfit.prepare.group_steps import keyed
from shardfit.prepare.step import Columns, LearnedStep, RowStep
from shardfit.prepare.summaries import Sample, matrix_of, row_keys
from shardfit.settings import OneOrMore, Role
from shardfit.tables.ingest import ROW

_PENALTY = 1.0


def _filled(table: pa.Table, name: str, guesses: Numbers | float) -> pa.Array:
    numbers = table[name].to_numpy()
    return pa.array(np.where(np.isnan(numbers), guesses, numbers))


class Impute(RowStep):
    """Fill missing numbers from the column `source`, and those still missing with `value`."""

    step: Literal["impute"]
    columns: OneOrMore[str]
    source: str | None = None
    value: float | None = None

    @model_validator(mode="after")
    def _check_filling(self) -> Self:
        if self.source is None and self.value is None:
            raise ValueError("Give a `value` to fill with, a `source` column, or both.")
        return self

    @property
    def reads(self) -> Mapping[str, Role]:
        return dict.fromkeys([*self.columns, *filter(None, [self.source])], "number")

    @property
    def makes(self) -> Mapping[str, Role]:
        return dict.fromkeys(self.columns, "number")

    def apply(self, table: pa.Table) -> Columns:
        value = np.nan if self.value is None else self.value
        guesses = _filled(table, self.source, value).to_numpy() if self.source else value
        return {name: _filled(table, name, guesses) for name in self.columns}


class ImputeByGroup(LearnedStep):
    """Fill missing numbers with the median of the row's key, or else of all training rows."""

    step: Literal["impute_by_group"]
    column: str
    by: OneOrMore[str]

    @property
    def reads(self) -> Mapping[str, Role]:
        return {**dict.fromkeys(self.by, "text"), self.column: "number"}

    @property
    def makes(self) -> Mapping[str, Role]:
        return {self.column: "number"}

    def summarise(self, table: pa.Table) -> list[Sample]:
        return [Sample.known(table, self.column, row_keys(table, by)) for by in (self.by, ())]

    def merge(self, summaries: Sequence[list[Sample]]) -> list[Sample]:
        return [Sample.merged(parts) for parts in zip(*summaries, strict=True)]

    def finish(self, summary: list[Sample]) -> pa.Table:
        (keys, medians), (_, overall) = (sample.medians() for sample in summary)
        return pa.table({"key": keys, "median": medians, "overall": overall.repeat(len(keys))})

    def bind(self, state: pa.Table) -> Callable[[pa.Table], Columns]:
        find = keyed(state.select(["key", "median"]), self.by)
        overall = state["overall"][0].as_py() if len(state) else np.nan
        return lambda table: {
            self.column: _filled(
                table, self.column, np.nan_to_num(find(table)["median"], nan=overall)
            )
        }


class ImputeByModel(LearnedStep):
    """Fill missing numbers by a ridge regression on `using`, held to the range that it saw."""

    step: Literal["impute_by_model"]
    column: str
    using: OneOrMore[str]

    @property
    def reads(self) -> Mapping[str, Role]:
        return dict.fromkeys([self.column, *self.using], "number")

    @property
    def makes(self) -> Mapping[str, Role]:
        return {self.column: "number"}

    def summarise(self, table: pa.Table) -> Sample:
        known = table.select([ROW, *self.reads]).filter(~np.isnan(table[self.column].to_numpy()))
        return Sample.of(known, [self.column, *self.using])

    def merge(self, summaries: Sequence[Sample]) -> Sample:
        return Sample.merged(summaries)

    def finish(self, summary: Sample) -> pa.Table:
        """A row for the column, then one for each that it is regressed on."""
        values = (
            summary.values if len(summary.values) else np.full((1, len(self.using) + 1), np.nan)
        )
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        mean = np.nansum(values, axis=0) / (~np.isnan(values)).sum(axis=0).clip(1)
        centred = np.nan_to_num(values - mean)
        scale = np.where(high > low, centred.std(axis=0), 1)[1:]
        inputs = centred[:, 1:] / scale
        gram = inputs.T @ inputs + _PENALTY * np.eye(len(scale))
        slopes = np.linalg.solve(gram, inputs.T @ centred[:, 0]) / scale
        return pa.table({"mean": mean, "slope": np.append(0, slopes), "low": low, "high": high})

    def bind(self, state: pa.Table) -> Callable[[pa.Table], Columns]:
        mean, slope, low, high = (column.to_numpy() for column in state.columns)

        def impute(table: pa.Table) -> Columns:
            centred = np.nan_to_num(matrix_of(table, self.using) - mean[1:])
            guesses = (mean[0] + centred @ slope[1:]).clip(low[0], high[0])
            return {self.column: _filled(table, self.column, guesses)}

        return impute
