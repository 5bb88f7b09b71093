"""Dataframes as Parquet files, so that they are trained on, and cached, exactly as files are."""

import os
from typing import TYPE_CHECKING, Any

import pyarrow.parquet as pq

from shardfit.errors import InputError
from shardfit.storage.place import Place
from shardfit.tables.ingest import Listing
from shardfit.tables.memory import as_arrow
from shardfit.tables.sources import SourceFile

if TYPE_CHECKING:
    from shardfit_cluster import Cluster

_NAME = "the dataframe"
_GROUP_ROWS = 100_000


def spool(frame: Any, place: Place, cluster: "Cluster") -> Listing:
    """A Dask frame's partitions are written by the workers that compute them."""
    if hasattr(frame, "to_delayed"):
        from dask.delayed import delayed

        from shardfit.tables.frames import building

        if frame.ndim != 2:
            raise InputError("Give a Dask dataframe, not a series.")
        with building():
            parts = enumerate(frame.to_delayed(), 1)
        writes = [
            delayed(_write)(p, (place / f"{n}.parquet").url, f"partition {n} of {_NAME}")
            for n, p in parts
        ]
        files = cluster.compute("store frame", writes)
    else:
        files = [_write(frame, (place / "1.parquet").url, _NAME)]
    return Listing(_NAME, tuple(files), Place.at(os.getcwd()))


def _write(frame: Any, url: str, name: str) -> SourceFile:
    file = Place.at(url)
    # Arrow's chunks would show in the file's bytes, which are the cache's key.
    table = as_arrow(frame).combine_chunks()
    with file.create() as stream:
        pq.write_table(table, stream, _GROUP_ROWS, compression="none", use_dictionary=False)
        size = stream.tell()
    return SourceFile(url, size, name, digest=file.checksum())
