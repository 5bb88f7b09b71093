"""Dask dataframes whose partitions are Arrow tables in pandas' clothes, uncopied."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import dask
import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
from dask.delayed import Delayed

Item = TypeVar("Item")


def frame_of(
    read: Callable[[Item], pa.Table], items: Sequence[Item], schema: pa.Schema
) -> dd.DataFrame:
    """A lazy frame with one partition, `read(item)`, for each item."""
    with building():
        frame: dd.DataFrame = dd.from_map(
            partial(_read, read=read),
            list(items),
            meta=_to_pandas(schema.empty_table()),
            label="read",
            enforce_metadata=False,
        )
    return frame


def each_partition(frame: dd.DataFrame, work: Callable[[pa.Table, int], Any]) -> list[Delayed]:
    """`work(table, partition number)` for each partition, in the task that reads it."""
    with building():
        results = frame.map_partitions(_apply, work, meta=(None, object), enforce_metadata=False)
        return list(results.to_delayed())


@contextmanager
def building() -> Iterator[None]:
    """The settings under which to build a frame's graph inside a stage."""
    with dask.config.set({"dataframe.convert-string": False}), warnings.catch_warnings():
        # A stage's span is such an annotation. It is attached when the tasks are computed.
        warnings.filterwarnings("ignore", "Dask annotations")
        yield


def _read(item: Item, *, read: Callable[[Item], pa.Table]) -> pd.DataFrame:
    return _to_pandas(read(item))


def _apply(
    partition: pd.DataFrame, work: Callable[[pa.Table, int], Any], partition_info: Any = None
) -> Any:
    table = pa.table({name: pa.array(column.array) for name, column in partition.items()})
    return work(table, partition_info["number"])


def _to_pandas(table: pa.Table) -> pd.DataFrame:
    frame: pd.DataFrame = table.to_pandas(types_mapper=pd.ArrowDtype, use_threads=False)
    return frame
