"""Predicting with the runs that a blend is made of, each cleaning the rows in its own way."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import pyarrow as pa

from shardfit.metrics import Numbers
from shardfit.prepare.step import with_columns
from shardfit.tables.columns import Columns
from shardfit.tables.memory import from_memory

if TYPE_CHECKING:
    from shardfit.ensemble.pipeline import Design, Pipeline


class Members:
    def __init__(self, design: "Design", pipelines: Mapping[str, "Pipeline"]) -> None:
        self._target, self._pipelines = design.target, pipelines
        self._rolls_up = design.recipe.rolls_up
        self._read = design.recipe.columns("predict")
        self._wanted = {n: p.design.recipe.columns("predict") for n, p in pipelines.items()}

    def clean(self, table: pa.Table) -> pa.Table:
        """The first member's rows, with every member's cleaned columns as `MEMBER/COLUMN`."""
        cleaned = {n: each.clean(self._rows_for(n, table)) for n, each in self._pipelines.items()}
        columns = {
            f"{name}/{column}": rows[column]
            for name, rows in cleaned.items()
            for column in rows.column_names
        }
        first = next(iter(cleaned.values()))
        if not self._rolls_up:
            columns |= {c: table[c] for c in table.column_names if c not in first.column_names}
        return with_columns(first, columns)

    def predict(self, cleaned: pa.Table) -> dict[str, Numbers]:
        predictions = {}
        for name, pipeline in self._pipelines.items():
            own = [column for column in cleaned.column_names if column.startswith(f"{name}/")]
            rows = cleaned.select(own).rename_columns([c.removeprefix(f"{name}/") for c in own])
            predictions[name] = self._target.encode(pipeline.predict_cleaned(rows))
        return predictions

    def _rows_for(self, name: str, table: pa.Table) -> pa.Table:
        """As the member would have read them. What members disagree on was read as text."""
        read, wanted = self._read, self._wanted[name]
        table = table.drop_columns([c for c in read.required if c not in wanted.required])
        other = Columns(
            tuple(column for column in wanted.text if column not in read.text),
            tuple(column for column in wanted.numbers if column not in read.numbers),
            tuple(column for column in wanted.dates if column not in read.dates),
        )
        if not other.required:
            return table
        settings = self._pipelines[name].design.recipe.read
        converted = from_memory(table.select(other.required), other, settings)
        return with_columns(table, {column: converted[column] for column in other.required})
