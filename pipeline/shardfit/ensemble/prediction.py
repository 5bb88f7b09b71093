"""The columns that predicting gives: the answer, and its range where one is asked for."""

from dataclasses import dataclass

import pyarrow as pa

from shardfit.ensemble.pipeline import Pipeline
from shardfit.ensemble.ranges import Clues, Ranges
from shardfit.storage.place import Place
from shardfit.tables.columns import ID
from shardfit.tables.ingest import ROW


@dataclass(frozen=True)
class Predict:
    """`interval` is the share of truths that a range is to hold."""

    model: Place
    interval: float | None = None

    def __call__(self, table: pa.Table, pipeline: Pipeline) -> pa.Table:
        design, cleaned = pipeline.design, pipeline.clean(table)
        columns = {name: cleaned[name] for name in (ROW, ID) if name in cleaned.column_names}
        if self.interval is None:
            return pa.table(columns | design.answers(pipeline.predict_cleaned(cleaned)))
        predictions = pipeline.predict_models(cleaned)
        blended, name, decode = (
            design.blend(predictions),
            design.recipe.target,
            design.target.decode,
        )
        clues = Clues.of(cleaned, design.recipe.features, predictions, design.blend)
        offsets = Ranges.read(self.model).offsets(clues, self.interval)
        lower, upper = (decode(blended[:, 0] + offset) for offset in offsets)
        bounds = {f"{name}_lower": lower, f"{name}_upper": upper}
        return pa.table(columns | design.answers(decode(blended)) | bounds)
