"""Applying a trained pipeline to a table of any size, a partition at a time."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pyarrow as pa

from shardfit.ensemble.pipeline import Design, Pipeline, refresh_tables
from shardfit.ensemble.prediction import Predict
from shardfit.launch import start_imports
from shardfit.metrics import Numbers
from shardfit.predicting.watch import Watch
from shardfit.prepare.preparation import Sizes
from shardfit.prepare.relational.shuffle import Partitions, send
from shardfit.recipes.needs import MEMORY_TO_PREDICT, packages
from shardfit.recipes.recipe import Recipe
from shardfit.storage.cache import open_cache
from shardfit.storage.place import Place
from shardfit.tables.columns import ID
from shardfit.tables.ingest import ROW, Ingested, Source, ingest
from shardfit_cluster import ClusterOptions, Needs, Progress

if TYPE_CHECKING:
    from shardfit_cluster import Cluster

Result = TypeVar("Result")
Work = Callable[[pa.Table, int, Pipeline], Result]
Answer = Callable[[pa.Table, Pipeline], pa.Table]
"""Makes rows of output from rows of input. It carries over the columns ROW and ID."""

_SMALL_BYTES = 16 * 2**20  # such a table is done before a cluster would have started


def rows_to_predict(data: str, recipe: Recipe) -> Source:
    # Every input row gets a prediction, so none can be set aside.
    settings = recipe.read.model_copy(update={"bad_rows": "error"})
    return Source.find(data, recipe.columns("predict"), settings)


@dataclass(frozen=True)
class Batch:
    """A table that is read and stored, and the cluster to work on it, if it takes one.

    `warnings` gathers what was noticed. With `strict`, an input that has jumped is an error.
    """

    source: Source
    ingested: Ingested
    place: Place
    cluster: "Cluster | None"
    progress: Progress
    strict: bool = False
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def read(
        cls, source: Source, size: int, place: Place, cluster: "Cluster | None", progress: Progress
    ) -> "Batch":
        with progress.stage(f"read {source.name}"):
            ingested = ingest(source, place, size, cluster)
        for note in ingested.notes():
            progress.note(note)
        return cls(source, ingested, place, cluster, progress)

    def predictions(
        self, design: Design, model: Place, interval: float | None = None
    ) -> Iterator[pa.Table]:
        """The id, if there is one, and the prediction, in input order. At least the header."""
        for table in self.answers("predict", Predict(model, interval), design, model):
            yield table.drop_columns(ROW)

    def answers(
        self, name: str, answer: Answer, design: Design, model: Place
    ) -> Iterator[pa.Table]:
        """The answers in input order; those for rolled-up rows in order of first appearance."""
        partitions = self.partitions(design.recipe)
        if not len(partitions):
            no_rows = self.source.open(0).read_all().append_column(ROW, pa.array([], pa.int64()))
            tables = iter([answer(no_rows, Pipeline(design, model, self.source.folder))])
        elif design.recipe.key and len(partitions) > 1:
            # Each answer goes back to the partition that its row came from.
            firsts = [first for _, first in self.ingested.items(self.place)]
            work = partial(_answer_and_send, answer=answer, firsts=firsts, place=self.place / name)
            list(self.each(name, partitions, work, design, model))
            tables = partitions.received(self.place / name).each("put in order", _in_order)
        else:
            tables = self.each(name, partitions, partial(_answer, answer=answer), design, model)
        for table in tables:
            yield table.rename_columns({ID: self.source.id_column} if self.source.id_column else {})

    def partitions(self, recipe: Recipe) -> Partitions:
        as_read = Partitions.of(self.ingested, self.place, self.cluster)
        return as_read.by_key(recipe.grouping, self.place / "shuffled")

    def each(
        self, name: str, partitions: Partitions, work: Work[Result], design: Design, model: Place
    ) -> Iterator[Result]:
        """`work(rows, partition number, pipeline)` for each partition, then what was noticed."""
        recipe, data, counts = design.recipe, self.source.folder, Counter[str]()
        scratch, watched = self.place / "tables", np.zeros(())
        with self.progress.stage(name, self.ingested.rows):
            tables, changed = refresh_tables(design, model, data, scratch, self.cluster, counts)
            load = partial(Pipeline, design, model, data, tables)
            task = partial(_on_partition, work=work, load=load, model=model)
            for result, more, inputs in partitions.each(name, task):
                counts.update(more)
                watched = watched + inputs
                yield result
        notes = [f"The side table {t!r} has changed, and was read from {data}." for t in changed]
        notes += [f"{count:,} {what}." for what, count in counts.items() if count]
        self.warnings.extend(notes)
        if self.ingested.rows:
            found = Watch.read(model, recipe).findings(watched, self.ingested.rows)
            found.check(self.source.name, self.strict)
            self.warnings.extend(found.jumps)
            notes += [*found.oddities, *(f"Warning: {jump}" for jump in found.jumps)]
        for note in notes:
            self.progress.note(note)


@contextmanager
def open_batch(
    source: Source, sizes: Sizes, options: ClusterOptions, cache: Place | None, progress: Progress
) -> Iterator[Batch]:
    """Read a table into a temporary folder, or into `cache` where one is given."""
    with ExitStack() as stack:
        if cache is None:
            place = Place.at(stack.enter_context(tempfile.TemporaryDirectory(prefix="shardfit-")))
        else:
            store = stack.enter_context(open_cache(cache, None, progress))
            place = stack.enter_context(store.scratch())
        cluster = None
        if source.size > _SMALL_BYTES or options != ClusterOptions():
            start_imports(options)
            from shardfit_cluster import connect

            needs = Needs(packages(), MEMORY_TO_PREDICT, [cache.url] if cache else [])
            cluster = stack.enter_context(connect(options, progress, needs=needs))
        yield Batch.read(source, sizes.partition_bytes, place, cluster, progress)


def _on_partition(
    table: pa.Table,
    partition: int,
    *,
    work: Work[Result],
    load: Callable[[], Pipeline],
    model: Place,
) -> tuple[Result, Counter[str], Numbers]:
    pipeline = load()
    inputs = Watch.read(model, pipeline.design.recipe).count(table)
    return work(table, partition, pipeline), pipeline.context.counts, inputs


def _answer(table: pa.Table, partition: int, pipeline: Pipeline, *, answer: Answer) -> pa.Table:
    return answer(table, pipeline)


def _answer_and_send(
    table: pa.Table,
    partition: int,
    pipeline: Pipeline,
    *,
    answer: Answer,
    firsts: list[int],
    place: Place,
) -> None:
    answers = answer(table, pipeline)
    origins = np.searchsorted(firsts, answers[ROW].to_numpy(), side="right") - 1
    send(answers, origins, len(firsts), place, partition)


def _in_order(answers: pa.Table, partition: int) -> pa.Table:
    return answers.sort_by(ROW)
