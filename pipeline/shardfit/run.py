"""A finished run, as users hold it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Unpack

import numpy as np
import pandas as pd
import pyarrow as pa

from shardfit.api import Location
from shardfit.batch import Batch, Evaluation, open_batch, rows_to_predict
from shardfit.cache import cache_place
from shardfit.ensemble.pipeline import Pipeline
from shardfit.errors import InputError
from shardfit.launch import Where, cluster_options
from shardfit.resources import explaining_storage_faults
from shardfit.run_folder import MODEL, Manifest, Results
from shardfit.storage import Place
from shardfit.tables.columns import ID
from shardfit.tables.ingest import Source
from shardfit.tables.memory import open_memory
from shardfit.tables.writing import check_writable, write_table
from shardfit_cluster import ClusterOptions, Progress


class Run:
    """A trained pipeline and its results, from `shardfit.train` or `shardfit.load`.

    Small files are predicted in this process. Large ones, or any with a cluster's keywords, go to
    a cluster; a remote one reads them from `cache`, which is beside the run by default.
    """

    def __init__(self, place: Place, manifest: Manifest) -> None:
        self.place = place
        self.manifest = manifest
        self._design = manifest.design
        self._recipe = manifest.design.recipe
        self._columns = self._recipe.columns("predict")

    def __repr__(self) -> str:
        return f"<Run {self.place}: {self.results.metric} {self.results.score:.4f}>"

    @property
    def results(self) -> Results:
        """The validation scores, weights, times and row counts."""
        return self.manifest.results

    def predict(
        self, data: Any, *, cache: Location | None = None, **where: Unpack[Where]
    ) -> "pd.Series[Any] | pd.DataFrame":
        """Predict a path, a pandas frame, an Arrow table, a dict or a list of dicts, in order.

        The result is a series of values or classes; under log loss, a frame of probabilities. A
        frame's index is kept. Rows that are rolled up give one result each, indexed by their id.
        """
        options = cluster_options(where)
        if isinstance(data, str | os.PathLike):
            source = rows_to_predict(os.fspath(data), self._recipe)
            with self._batch(source, cache, True, options) as batch:
                table = pa.concat_tables(batch.predictions(self._design, self.place / MODEL))
            id_column = source.id_column
            ids = table[id_column] if id_column else None
            answers = {n: table[n] for n in table.column_names[id_column is not None :]}
        else:
            reader = open_memory(data, self._columns, self._recipe.read)
            rows, id_column = self._pipeline.clean(reader.read_all()), reader.id_column
            ids = rows[ID] if id_column else None
            answers = self._design.answers(self._pipeline.predict_cleaned(rows))
        index = data.index if isinstance(data, pd.DataFrame) else None
        if self._recipe.rolls_up:
            index = pd.Index(np.asarray(ids), name=id_column)
        series = [pd.Series(np.asarray(cells), index, name=name) for name, cells in answers.items()]
        return series[0] if len(series) == 1 else pd.concat(series, axis=1)

    def write_predictions(
        self,
        data: Location,
        out: Location,
        *,
        cache: Location | None = None,
        quiet: bool = False,
        **where: Unpack[Where],
    ) -> int:
        """Stream a table's ids and predictions to a CSV, TSV or Parquet file; return its rows."""
        source = rows_to_predict(os.fspath(data), self._recipe)
        _check_destination(Place.at(out), source, self.place)
        with self._batch(source, cache, quiet, cluster_options(where)) as batch:
            sizes: list[int] = []
            predictions = batch.predictions(self._design, self.place / MODEL)
            write_table(os.fspath(out), _measured(predictions, sizes))
        return sum(sizes)

    def evaluate(
        self,
        data: Location,
        *,
        cache: Location | None = None,
        quiet: bool = False,
        **where: Unpack[Where],
    ) -> Evaluation:
        """Score the run on a table that has the target, by the recipe's metric and filter."""
        source = Source.find(os.fspath(data), self._recipe.columns("evaluate"), self._recipe.read)
        with self._batch(source, cache, quiet, cluster_options(where)) as batch:
            return batch.evaluation(self._design, self.place / MODEL)

    @cached_property
    def _pipeline(self) -> Pipeline:
        return Pipeline(self._design, self.place / MODEL)

    @contextmanager
    def _batch(
        self, source: Source, cache: Location | None, quiet: bool, options: ClusterOptions
    ) -> Iterator[Batch]:
        shared = None if cache is None and options.is_local else cache_place(cache, self.place)
        with (
            explaining_storage_faults(),
            Progress(quiet) as progress,
            open_batch(source, self._recipe, options, shared, progress) as batch,
        ):
            yield batch


def _measured(tables: Iterator[pa.Table], sizes: list[int]) -> Iterator[pa.Table]:
    for table in tables:
        sizes.append(len(table))
        yield table


def _check_destination(out: Place, source: Source, run: Place) -> None:
    check_writable(out.url)
    if any(out.is_same_as(Place.at(file.url)) for file in source.files):
        raise InputError(f"{out} is the table to predict. Writing there would lose it.")
    if out.url.startswith(f"{run.url}/") and out.exists():
        raise InputError(f"{out} is part of a finished run, which never changes.")
