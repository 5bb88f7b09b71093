"""A finished run, as users hold it."""

import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Unpack

import numpy as np
import pandas as pd
import pyarrow as pa

from shardfit.ensemble.explanations import explain, for_a_file
from shardfit.ensemble.inspection import Explanation, explain_in_full
from shardfit.ensemble.pipeline import Pipeline
from shardfit.ensemble.prediction import Predict
from shardfit.ensemble.ranges import check_interval
from shardfit.errors import InputError
from shardfit.launch import Where, cluster_options
from shardfit.predicting.batch import Batch, open_batch, rows_to_predict
from shardfit.predicting.watch import Watch
from shardfit.run_folder import MODEL, Manifest, Results, read_manifest
from shardfit.scoring.evaluation import Evaluation, compare
from shardfit.scoring.judging import Judged, Questions
from shardfit.serving.export import export_model
from shardfit.serving.lazy import predict_lazily
from shardfit.storage import Location
from shardfit.storage.cache import cache_place
from shardfit.storage.disk import explaining_storage_faults
from shardfit.storage.place import Place
from shardfit.tables.ingest import ROW, Source
from shardfit.tables.memory import open_memory
from shardfit.tables.writing import check_writable, write_table
from shardfit_cluster import ClusterOptions, Progress

_FEWEST_WATCHED = 100  # fewer rows in memory are a request being served, which mustn't wait


class Run:
    """A trained pipeline and its results, from `shardfit.train` or `shardfit.load`.

    Small files are worked on in this process. Large ones, or any with a cluster's keywords, go to
    a cluster; a remote one reads them from `cache`, which is beside the run by default. With
    `strict`, a column whose share of missing or unseen values has jumped is an error.
    """

    def __init__(self, place: Place, manifest: Manifest) -> None:
        self.place = place
        self.manifest = manifest
        self._model = place / MODEL
        self._design = manifest.design
        self._recipe = manifest.design.recipe
        self._columns = self._recipe.columns("predict")

    @classmethod
    def open(cls, folder: Location) -> "Run":
        place = Place.at(folder)
        return cls(place, read_manifest(place))

    def __repr__(self) -> str:
        return f"<Run {self.place}: {self.results.metric} {self.results.score:.4f}>"

    def _repr_html_(self) -> str:
        from shardfit.serving.notebook import html_table

        return html_table(self)

    @property
    def results(self) -> Results:
        """The validation scores, weights, times and row counts."""
        return self.manifest.results

    def predict(
        self,
        data: Any,
        *,
        interval: float | None = None,
        strict: bool = False,
        cache: Location | None = None,
        **where: Unpack[Where],
    ) -> Any:
        """Predict a path, a pandas, Arrow or Dask frame, a dict or a list of dicts, in order.

        The result is a series of values or classes; under log loss or with an `interval`, a frame.
        A frame's index is kept. Rows that are rolled up give one result each, indexed by their id.
        """
        options = cluster_options(where)
        check_interval(self._model, self._design.target, interval)
        if hasattr(data, "to_delayed"):
            return predict_lazily(self, data, interval=interval, strict=strict)
        if isinstance(data, str | os.PathLike):
            source = rows_to_predict(os.fspath(data), self._recipe)
            with self._batch(source, options, cache, True, strict) as batch:
                table = pa.concat_tables(batch.predictions(self._design, self._model, interval))
            id_column, noticed = source.id_column, batch.warnings
        else:
            rows, id_column = self._read(data)
            table, noticed = self._predict_here(rows, interval, strict)
        for warning in noticed:
            warnings.warn(warning, stacklevel=2)
        index = data.index if isinstance(data, pd.DataFrame) else None
        if self._recipe.rolls_up:
            index = pd.Index(np.asarray(table[0]), name=id_column)
        answers = table.column_names[id_column is not None :]
        series = [pd.Series(np.asarray(table[name]), index, name=name) for name in answers]
        return series[0] if len(series) == 1 else pd.concat(series, axis=1)

    def write_predictions(
        self,
        data: Location,
        out: Location,
        *,
        interval: float | None = None,
        strict: bool = False,
        cache: Location | None = None,
        quiet: bool = False,
        **where: Unpack[Where],
    ) -> int:
        """Stream a table's ids and predictions to a CSV, TSV or Parquet file; return its rows."""
        check_interval(self._model, self._design.target, interval)
        source = self._source_for(data, out)
        with self._batch(source, cluster_options(where), cache, quiet, strict) as batch:
            sizes: list[int] = []
            predictions = batch.predictions(self._design, self._model, interval)
            write_table(os.fspath(out), _measured(predictions, sizes))
        return sum(sizes)

    def explain(self, data: Any, *, top: int = 10) -> Explanation:
        """The `top` words and fields that moved each prediction most, for rows in memory."""
        rows, id_column = self._read(data)
        index = data.index if isinstance(data, pd.DataFrame) else None
        return explain_in_full(rows, 0, self._pipeline, top=top, id_column=id_column, index=index)

    def write_explanations(
        self,
        data: Location,
        out: Location,
        *,
        top: int = 10,
        cache: Location | None = None,
        quiet: bool = False,
        **where: Unpack[Where],
    ) -> Explanation | None:
        """Stream explanations to a file. For a table of one row, also return it in full."""
        source = self._source_for(data, out)
        with self._batch(source, cluster_options(where), cache, quiet) as batch:
            tables = batch.answers("explain", partial(explain, top=top), self._design, self._model)
            write_table(os.fspath(out), map(for_a_file, tables), for_spreadsheet=True)
            if batch.ingested.rows != 1:
                return None
            work = partial(explain_in_full, top=top, id_column=source.id_column)
            partitions = batch.partitions(self._recipe)
            [explanation] = batch.each("inspect", partitions, work, self._design, self._model)
            return explanation

    def evaluate(
        self,
        data: Location,
        *,
        against: "Run | Location | None" = None,
        by: str | None = None,
        strict: bool = False,
        cache: Location | None = None,
        quiet: bool = False,
        **where: Unpack[Where],
    ) -> Evaluation:
        """Score the run on a table that has the target, by the recipe's metric and filter.

        `against` is another run to score on the same rows, and `by` a column to segment them by.
        """
        if not isinstance(data, str | os.PathLike):
            raise InputError("evaluate takes a path. Write the frame with to_parquet first.")
        questions = Questions(
            self._recipe.metric, by, self._recipe.splitting.group if against else None
        )

        def judge(run: Run, strict: bool) -> Judged:
            source = Source.find(os.fspath(data), questions.columns(run._recipe), run._recipe.read)
            with run._batch(source, cluster_options(where), cache, quiet, strict) as batch:
                return questions.ask(batch, run._design, run.place)

        if against is None:
            return judge(self, strict).evaluation
        against = against if isinstance(against, Run) else Run.open(against)
        self._check_comparable(against)
        new, old = judge(self, strict), judge(against, False)
        comparison = compare(new.tally, old.tally, str(against.place), old.evaluation.trained_on)
        return replace(new.evaluation, against=comparison)

    def export(self, out: Location) -> "Run":
        """Write the model alone to a new folder, which `shardfit.load` opens."""
        place = Place.at(out)
        return Run(place, export_model(self.place, self.manifest, place))

    @cached_property
    def _pipeline(self) -> Pipeline:
        return Pipeline(self._design, self._model)

    def _predict_here(
        self, rows: pa.Table, interval: float | None, strict: bool
    ) -> tuple[pa.Table, list[str]]:
        """The answers, and what there is to warn of."""
        noticed = []
        if len(rows) >= (1 if strict else _FEWEST_WATCHED):
            watch = Watch.read(self._model, self._recipe)
            found = watch.findings(watch.count(rows), len(rows))
            found.check("The data", strict)
            noticed += found.jumps
        counts = self._pipeline.context.counts
        before = counts.copy()
        answers = Predict(self._model, interval)(rows, self._pipeline).drop_columns(ROW)
        return answers, noticed + [f"{n:,} {what}." for what, n in (counts - before).items()]

    def _read(self, data: Any) -> tuple[pa.Table, str | None]:
        reader = open_memory(data, self._columns, self._recipe.read)
        rows = reader.read_all()
        return rows.append_column(ROW, pa.array(np.arange(len(rows)))), reader.id_column

    def _source_for(self, data: Location, out: Location) -> Source:
        """The table to work on, once it is clear that writing `out` would lose nothing."""
        source, file = rows_to_predict(os.fspath(data), self._recipe), Place.at(out)
        check_writable(file.url)
        if any(file.is_same_as(Place.at(each.url)) for each in source.files):
            raise InputError(f"{file} is the table to predict. Writing there would lose it.")
        if file.url.startswith(f"{self.place.url}/") and file.exists():
            raise InputError(f"{file} is part of a finished run, which never changes.")
        return source

    def _check_comparable(self, other: "Run") -> None:
        for key in ("target", "metric", "positive_from", "positive", "weight"):
            ours, theirs = getattr(self._recipe, key), getattr(other._recipe, key)
            if ours != theirs:
                raise InputError(
                    f"The runs can't be compared: {key} is {ours!r} in {self.place} "
                    f"and {theirs!r} in {other.place}."
                )

    @contextmanager
    def _batch(
        self,
        source: Source,
        options: ClusterOptions,
        cache: Location | None,
        quiet: bool,
        strict: bool = False,
    ) -> Iterator[Batch]:
        shared = None if cache is None and options.is_local else cache_place(cache, self.place)
        with (
            explaining_storage_faults(),
            Progress(quiet) as progress,
            open_batch(source, self._recipe.sizes, options, shared, progress) as batch,
        ):
            yield replace(batch, strict=strict)


def _measured(tables: Iterable[pa.Table], sizes: list[int]) -> Iterator[pa.Table]:
    for table in tables:
        sizes.append(len(table))
        yield table
