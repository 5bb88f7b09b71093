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


@dataclass(frozen=True)
class HeldOut:
    """`rows` has `row`, `id` if the data has one, `target`, `weight` and `fold`."""

    rows: pa.Table
    predicted: Numbers
    target: Target

    @classmethod
    def read(cls, file: Place, target: Target) -> Self:
        with file.map() as mapped:
            table = pq.ParquetFile(mapped).read(use_threads=False)
        names = target.column_names(_PREDICTION)
        return cls(table.drop_columns(names), np.column_stack([table[n] for n in names]), target)

    def write(self, file: Place) -> None:
        table = self.rows
        for name, values in zip(
            self.target.column_names(_PREDICTION), self.predicted.T, strict=True
        ):
            table = table.append_column(name, pa.array(values))
        with file.create() as out:
            pq.write_table(table, out)

    @property
    def truth(self) -> Numbers:
        return self.target.truth(self.rows["target"])

    @property
    def weights(self) -> Numbers:
        return np.asarray(self.rows["weight"])

    def totals(self, metric: Metric) -> Numbers:
        return metric.totals(self.truth, self.predicted, self.weights)
