"""Held-out predictions: Parquet files keyed by row, which are all that the blender reads."""

import pyarrow as pa
import pyarrow.parquet as pq

from shardfit.storage import Place


def predictions_file(place: Place, block: int) -> Place:
    return place / "predictions" / f"part-{block:05}.parquet"


def write_predictions(file: Place, table: pa.Table) -> None:
    """Store `row`, `id` if the data has one, `fold`, `target` and `prediction`."""
    with file.create() as out:
        pq.write_table(table, out)


def read_predictions(file: Place) -> pa.Table:
    with file.map() as mapped:
        return pq.ParquetFile(mapped).read(use_threads=False)
