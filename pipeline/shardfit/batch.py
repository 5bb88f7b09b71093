"""Predicting and scoring a table of any size, a partition at a time."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pyarrow as pa

from shardfit.cache import open_cache
from shardfit.ensemble.pipeline import Design, Pipeline
from shardfit.launch import start_imports
from shardfit.metrics import METRICS, Numbers
from shardfit.prepare.screening import Screened, screen
from shardfit.recipe import Recipe
from shardfit.resources import MEMORY_TO_PREDICT, packages
from shardfit.storage import Place
from shardfit.tables.columns import ID, TARGET, WEIGHT
from shardfit.tables.ingest import Ingested, Source, ingest, read_partition
from shardfit_cluster import ClusterOptions, Needs, Progress

if TYPE_CHECKING:
    from shardfit_cluster import Cluster

Result = TypeVar("Result")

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
        """The id, if there is one, and the prediction, in input order. At least the header."""
        ids = {self.source.id_column: pa.large_string()} if self.source.id_column else {}
        answers = pa.table(design.answers(np.zeros((0, design.target.outputs))))
        schema = pa.schema([*ids.items(), *answers.schema])
        yield schema.empty_table()
        for table in self._each_partition("predict", _predict, design, model):
            yield table.rename_columns(schema.names)

    def evaluation(self, design: Design, model: Place) -> Evaluation:
        metric = METRICS[design.recipe.metric]
        totals, screened = np.zeros(()), Screened()
        for more, counts in self._each_partition("evaluate", _score, design, model):
            totals, screened = totals + more, screened + counts
        screened.check(design.recipe, self.source, self.ingested)
        score = metric.score(totals, design.blend.threshold)
        set_aside = screened.unusable + len(self.ingested.malformed)
        return Evaluation(design.recipe.metric, score, screened.kept, screened.filtered, set_aside)

    def _each_partition(
        self, name: str, work: Callable[[pa.Table, Pipeline], Result], design: Design, model: Place
    ) -> Iterator[Result]:
        task = partial(_on_partition, work=work, design=design, model=model)
        items = self.ingested.items(self.place)
        with self.progress.stage(name, self.ingested.rows):
            yield from self.cluster.stream(name, task, items) if self.cluster else map(task, items)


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
    item: tuple[Place, int],
    *,
    work: Callable[[pa.Table, Pipeline], Result],
    design: Design,
    model: Place,
) -> Result:
    return work(read_partition(item), Pipeline(design, model))


def _predict(table: pa.Table, pipeline: Pipeline) -> pa.Table:
    ids = {ID: table[ID]} if ID in table.column_names else {}
    return pa.table(ids | pipeline.design.answers(pipeline.predict(table)))


def _score(table: pa.Table, pipeline: Pipeline) -> tuple[Numbers, Screened]:
    design = pipeline.design
    table, _, counts = screen(table, design.recipe)
    truth, weights = design.target.truth(table[TARGET]), table[WEIGHT].to_numpy()
    return METRICS[design.recipe.metric].totals(truth, pipeline.predict(table), weights), counts
