"""Held-out predictions: Parquet files keyed by row, which are all that the blender reads."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from shardfit.metrics import Metric, Numbers
from shardfit.prepare.target import Target
from shardfit.storage.place import Place

_PREDICTION = "prediction"


def predictions_file(place: Place, block: int) -> Place:
    return place / "predictions" / f"part-{block:05}.parquet"


def read_predictions(file: Place, columns: list[str] | None = None) -> pa.Table:
    """Of `columns`, those that the file has."""
    with file.map() as mapped:
        return pq.ParquetFile(mapped).read(columns, use_threads=False)


def write_predictions(file: Place, table: pa.Table) -> None:
    # Trying a dictionary on numbers that never repeat takes most of the time of writing them.
    with file.create() as out:
        pq.write_table(table, out, use_dictionary=["weight", "fold"])


@dataclass(frozen=True)
class HeldOut:
    """`rows` has `row`, `id` if the data has one, `target`, `weight` and `fold`."""

    rows: pa.Table
    predicted: Numbers
    target: Target

    @classmethod
    def read(cls, file: Place, target: Target) -> Self:
        table, names = read_predictions(file), target.column_names(_PREDICTION)
        return cls(table.drop_columns(names), np.column_stack([table[n] for n in names]), target)

    def write(self, file: Place) -> None:
        columns = [*self.rows.columns, *np.ascontiguousarray(self.predicted.T)]
        names = [*self.rows.column_names, *self.target.column_names(_PREDICTION)]
        write_predictions(file, pa.table(columns, names))

    @property
    def truth(self) -> Numbers:
        return self.target.truth(self.rows["target"])

    @property
    def weights(self) -> Numbers:
        return np.asarray(self.rows["weight"])

    def totals(self, metric: Metric) -> Numbers:
        return metric.totals(self.truth, self.predicted, self.weights)
