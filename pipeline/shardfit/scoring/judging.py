"""Scoring one run on a table, a partition at a time."""

from dataclasses import asdict, dataclass, replace
from typing import NamedTuple

import pyarrow as pa

from shardfit.ensemble.pipeline import Design, Pipeline
from shardfit.errors import InputError
from shardfit.metrics import METRICS
from shardfit.predicting.batch import Batch
from shardfit.prepare.relational.bystanders import with_bystanders, without_bystanders
from shardfit.prepare.relational.keys import hash_keys
from shardfit.prepare.screening import Screened, screen
from shardfit.recipes.recipe import Recipe
from shardfit.run_folder import MODEL, TRAINED_ROWS
from shardfit.scoring import seen
from shardfit.scoring.evaluation import LOTS, Evaluation, Judge, Tally
from shardfit.storage.place import Place
from shardfit.tables.columns import TARGET, WEIGHT, Columns
from shardfit.tables.hashing import scramble
from shardfit.tables.ingest import ROW
from shardfit.tables.values import as_category


class Judged(NamedTuple):
    evaluation: Evaluation
    tally: Tally


@dataclass(frozen=True)
class Questions:
    """What to score runs by. Rows that share `group` vary together, so they share a lot."""

    metric: str
    by: str | None
    group: str | None

    def columns(self, recipe: Recipe) -> Columns:
        columns = recipe.columns("evaluate")
        made = {name for step in recipe.clean for name in step.makes}
        known = {*columns.text, *columns.numbers, *columns.dates, *made}
        extra = dict.fromkeys(name for name in (self.by, self.group) if name and name not in known)
        return replace(columns, text=(*columns.text, *extra))

    def ask(self, batch: Batch, design: Design, run: Place) -> Judged:
        recipe = design.recipe
        judge = Judge(METRICS[self.metric], design.blend.threshold)
        remembers = (run / TRAINED_ROWS).exists()
        task = _Score(self, judge, run if remembers else None)
        tally, screened, trained_on = Tally(judge), Screened(), 0
        for more, counts, rows in batch.each(
            "evaluate", batch.partitions(recipe), task, design, run / MODEL
        ):
            tally.extend(more)
            screened, trained_on = screened + counts, trained_on + rows
        screened.check(recipe, batch.source, batch.ingested)
        if not tally.whole.moments[1]:
            raise InputError(f"{recipe.weight!r} is 0 in every row of {batch.source.name}.")
        evaluation = Evaluation(
            **asdict(judge.errors(tally.whole)),
            metric=self.metric,
            filtered=screened.filtered,
            set_aside=screened.unusable + len(batch.ingested.malformed),
            trained_on=trained_on if remembers else None,
            warnings=batch.warnings,
            segments=tally.by_segment(),
        )
        return Judged(evaluation, tally)


@dataclass(frozen=True)
class _Score:
    """`run` is the folder that remembers the training rows, if there is one."""

    questions: Questions
    judge: Judge
    run: Place | None

    def __call__(
        self, table: pa.Table, partition: int, pipeline: Pipeline
    ) -> tuple[Tally, Screened, int]:
        design, by, group = pipeline.design, self.questions.by, self.questions.group
        trained_on = (
            seen.count_seen(table, design.recipe.columns("predict"), self.run) if self.run else 0
        )
        as_read, _, counts = screen(table, design.recipe)
        table = with_bystanders(as_read, table) if design.recipe.key else as_read
        table = without_bystanders(pipeline.clean(table))
        if by and by not in table.column_names:
            raise InputError(
                f"--by: Rolling rows up leaves no column {by!r}. Use one that it makes."
            )
        is_grouped = group in table.column_names
        keys = hash_keys(table, [group])[0] if group and is_grouped else table[ROW].to_numpy()
        truth, weights = design.target.truth(table[TARGET]), table[WEIGHT].to_numpy()
        scored = truth, pipeline.predict_cleaned(table), weights
        segments = None
        if by:
            # An input is taken as it was read, which two runs agree on.
            is_input = by in as_read.column_names and not design.recipe.rolls_up
            rows = as_read if is_input else table
            segments = as_category(design.recipe.columns("evaluate").spell(rows, by))
        return (
            Tally.of(self.judge, scored, scramble(keys, seed=6) % LOTS, segments),
            counts,
            trained_on,
        )
