"""Predicting and scoring a table of any size, a partition at a time."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pyarrow as pa

from shardfit.cache import open_cache
from shardfit.ensemble.pipeline import STEPS, Design, Pipeline
from shardfit.launch import start_imports
from shardfit.metrics import METRICS, Numbers
from shardfit.prepare.relational.building import Builder
from shardfit.prepare.relational.bystanders import with_bystanders, without_bystanders
from shardfit.prepare.relational.shuffle import Partitions, send
from shardfit.prepare.screening import Screened, screen
from shardfit.recipe import Recipe
from shardfit.resources import MEMORY_TO_PREDICT, packages
from shardfit.storage import Place
from shardfit.tables.columns import ID, TARGET, WEIGHT
from shardfit.tables.ingest import ROW, Ingested, Source, ingest
from shardfit_cluster import ClusterOptions, Needs, Progress

if TYPE_CHECKING:
    from shardfit_cluster import Cluster

Result = TypeVar("Result")
Work = Callable[[pa.Table, int, Pipeline], Result]

_SMALL_BYTES = 16 * 2**20  # such a table is done before a cluster would have started


@dataclass(frozen=True)
class Evaluation:
    """`rows` were scored. `filtered` failed the recipe's `keep`; `set_aside` had no target."""

    metric: str
    score: float
    rows: int
    filtered: int
    set_aside: int


def rows_to_predict(data: str, recipe: Recipe) -> Source:
    # Every input row gets a prediction, so none can be set aside.
    settings = recipe.read.model_copy(update={"bad_rows": "error"})
    return Source.find(data, recipe.columns("predict"), settings)


@dataclass(frozen=True)
class Batch:
    """A table that is read and stored, and the cluster to work on it, if it takes one."""

    source: Source
    ingested: Ingested
    place: Place
    cluster: "Cluster | None"
    progress: Progress

    @classmethod
    def read(
        cls, source: Source, size: int, place: Place, cluster: "Cluster | None", progress: Progress
    ) -> "Batch":
        with progress.stage(f"read {source.name}"):
            ingested = ingest(source, place, size, cluster)
        for note in ingested.notes():
            progress.note(note)
        return cls(source, ingested, place, cluster, progress)

    def predictions(self, design: Design, model: Place) -> Iterator[pa.Table]:
        """The id, if there is one, and the prediction, in input order. At least the header.

        Rolled-up rows are in order of first appearance.
        """
        ids = {self.source.id_column: pa.large_string()} if self.source.id_column else {}
        answers = pa.table(design.answers(np.zeros((0, design.target.outputs))))
        schema = pa.schema([*ids.items(), *answers.schema])
        yield schema.empty_table()
        partitions = self._partitions(design.recipe)
        if design.recipe.key and len(partitions) > 1:
            tables = self._predict_and_reorder(partitions, design, model)
        else:
            tables = self._each("predict", partitions, _predict, design, model)
        for table in tables:
            yield table.drop_columns(ROW).rename_columns(schema.names)

    def evaluation(self, design: Design, model: Place) -> Evaluation:
        metric, partitions = METRICS[design.recipe.metric], self._partitions(design.recipe)
        totals, scored, screened = np.zeros(()), 0, Screened()
        for more, rows, counts in self._each("evaluate", partitions, _score, design, model):
            totals, scored, screened = totals + more, scored + rows, screened + counts
        screened.check(design.recipe, self.source, self.ingested)
        score = metric.score(totals, design.blend.threshold)
        set_aside = screened.unusable + len(self.ingested.malformed)
        return Evaluation(design.recipe.metric, score, scored, screened.filtered, set_aside)

    def _partitions(self, recipe: Recipe) -> Partitions:
        as_read = Partitions.of(self.ingested, self.place, self.cluster)
        return as_read.by_key(recipe.grouping, self.place / "shuffled")

    def _predict_and_reorder(
        self, shuffled: Partitions, design: Design, model: Place
    ) -> Iterator[pa.Table]:
        """Each prediction goes back to the partition that its row came from."""
        firsts = [first for _, first in self.ingested.items(self.place)]
        work = partial(_predict_and_send, firsts=firsts, place=self.place / "answers")
        list(self._each("predict", shuffled, work, design, model))
        return shuffled.received(self.place / "answers").each("put in order", _in_order)

    def _each(
        self, name: str, partitions: Partitions, work: Work[Result], design: Design, model: Place
    ) -> Iterator[Result]:
        recipe, data, counts = design.recipe, self.source.folder, Counter[str]()
        size, scratch = recipe.sizes.partition_bytes, self.place / "tables"
        with self.progress.stage(name, self.ingested.rows):
            tables, changed = Builder(
                recipe.side_tables(), model / STEPS, data, scratch, size, self.cluster, counts
            ).refresh()
            load = partial(Pipeline, design, model, data, tables)
            for result, more in partitions.each(name, partial(_on_partition, work=work, load=load)):
                counts.update(more)
                yield result
        for table in changed:
            self.progress.note(f"The side table {table!r} has changed, and was read from {data}.")
        for what, count in counts.items():
            self.progress.note(f"{count:,} {what}.")


@contextmanager
def open_batch(
    source: Source,
    recipe: Recipe,
    options: ClusterOptions,
    cache: Place | None,
    progress: Progress,
) -> Iterator[Batch]:
    """Read a table into a temporary folder, or into `cache` where one is given."""
    with ExitStack() as stack:
        if cache is None:
            place = Place.at(stack.enter_context(tempfile.TemporaryDirectory(prefix="shardfit-")))
        else:
            place = stack.enter_context(
                stack.enter_context(open_cache(cache, None, progress)).scratch()
            )
        cluster = None
        if source.size > _SMALL_BYTES or options != ClusterOptions():
            start_imports(options)
            from shardfit_cluster import connect

            needs = Needs(packages(), MEMORY_TO_PREDICT, [cache.url] if cache else [])
            cluster = stack.enter_context(connect(options, progress, needs=needs))
        yield Batch.read(source, recipe.sizes.partition_bytes, place, cluster, progress)


def _on_partition(
    table: pa.Table, partition: int, *, work: Work[Result], load: Callable[[], Pipeline]
) -> tuple[Result, Counter[str]]:
    pipeline = load()
    return work(table, partition, pipeline), pipeline.context.counts


def _predict(table: pa.Table, partition: int, pipeline: Pipeline) -> pa.Table:
    table = pipeline.clean(table)
    identity = {name: table[name] for name in (ROW, ID) if name in table.column_names}
    return pa.table(identity | pipeline.design.answers(pipeline.predict_cleaned(table)))


def _predict_and_send(
    table: pa.Table, partition: int, pipeline: Pipeline, *, firsts: list[int], place: Place
) -> None:
    answers = _predict(table, partition, pipeline)
    origins = np.searchsorted(firsts, answers[ROW].to_numpy(), side="right") - 1
    send(answers, origins, len(firsts), place, partition)


def _in_order(answers: pa.Table, partition: int) -> pa.Table:
    return answers.sort_by(ROW)


def _score(table: pa.Table, partition: int, pipeline: Pipeline) -> tuple[Numbers, int, Screened]:
    design = pipeline.design
    kept, _, counts = screen(table, design.recipe)
    table = with_bystanders(kept, table) if design.recipe.key else kept
    table = without_bystanders(pipeline.clean(table))
    truth, weights = design.target.truth(table[TARGET]), table[WEIGHT].to_numpy()
    totals = METRICS[design.recipe.metric].totals(truth, pipeline.predict_cleaned(table), weights)
    return totals, len(table), counts
