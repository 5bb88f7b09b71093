"""What the prepare stage does to one partition.

A block holds rows of one fold, chosen and ordered by hash. So a model trains on a split by
streaming whole blocks, a sorted file is harmless, and nothing depends on the partitions.
"""

from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardfit.prepare.folds import GAP, Scheme
from shardfit.prepare.learning import Pass, Summaries
from shardfit.prepare.preparation import Preparation
from shardfit.prepare.relational.bystanders import with_bystanders, without_bystanders
from shardfit.prepare.relational.shuffle import Shuffle
from shardfit.prepare.screening import Screened, screen
from shardfit.prepare.step import LEARNED, Context, clean
from shardfit.prepare.target import ClassTarget, NumberTarget, Target
from shardfit.storage.place import Place
from shardfit.tables.columns import FOLD, ID, TARGET, WEIGHT
from shardfit.tables.hashing import scramble
from shardfit.tables.ingest import ROW
from shardfit.tables.values import BLANK, as_category


class Dealt(NamedTuple):
    rows_by_block: np.ndarray
    target: Target
    screened: Screened
    counts: Counter[str]


@dataclass(frozen=True)
class Dealer:
    recipe: Preparation
    scheme: Scheme
    blocks_by_fold: np.ndarray
    context: Context
    shuffle: Shuffle

    def summarise(self, table: pa.Table, partition: int, learning: Pass) -> Summaries:
        """What the steps of a pass learn from a partition's training rows."""
        kept = self._with_folds(screen(table, self.recipe)[0])
        if self.recipe.key:
            return learning.summarise(with_bystanders(kept, table), self._training_rows)
        return learning.summarise(self._training_rows(kept))

    def deal(self, table: pa.Table, partition: int) -> Dealt:
        """Screen and clean a partition, and store its rows by block."""
        recipe, context = self.recipe, replace(self.context, counts=Counter())
        kept, aside, screened = screen(table, recipe)
        if len(aside):
            (_set_aside_folder(self.shuffle.place) / f"{partition:08}.arrow").write_table(aside)
        kept = self._with_folds(kept)
        table = with_bystanders(kept, table) if recipe.key else kept
        table = without_bystanders(clean(table, recipe.clean, context))
        sizes = self._store(table, partition)

        weights = table[WEIGHT].to_numpy() * table[LEARNED].to_numpy()
        target: Target
        if recipe.task == "classification":
            target = ClassTarget.of(table[TARGET], weights)
        else:
            target = NumberTarget.of(table[TARGET], weights, recipe.target_transform)
        return Dealt(sizes, target, screened, context.counts)

    def _with_folds(self, table: pa.Table) -> pa.Table:
        validation = self.recipe.splitting
        content = validation.duplicates or self.recipe.columns("predict").required
        goes_by_id = ID in table.column_names and not validation.duplicates
        key = validation.group or (ID if goes_by_id else None)
        folds = validation.folds_of(table, [key] if key else content, self.scheme)
        # Rows without an id or a group have nothing in common, and mustn't share a fold for it.
        if key and (blank := np.asarray(pc.equal(as_category(table[key]), BLANK))).any():
            folds[blank] = validation.folds_of(table.filter(blank), content, self.scheme)
        table = table.append_column(FOLD, pa.array(folds))
        table = table.append_column(LEARNED, pa.array((folds > 0) | self.scheme.is_trained_on(0)))
        return table.filter(folds != GAP) if GAP in folds else table

    def _training_rows(self, table: pa.Table) -> pa.Table:
        return table.filter(table[LEARNED])

    def _store(self, table: pa.Table, partition: int) -> np.ndarray:
        folds = table[FOLD].to_numpy()
        first_blocks = np.cumsum(self.blocks_by_fold) - self.blocks_by_fold
        lots = (scramble(table[ROW].to_numpy()) >> 32).astype(np.int64)
        blocks = first_blocks[folds] + lots % self.blocks_by_fold[folds]
        wanted = table.select([*identity_columns(table), *self.recipe.feature_columns])
        return self.shuffle.send(wanted, blocks, partition)


def identity_columns(table: pa.Table) -> list[str]:
    """The columns that say which row a row is and how it is scored."""
    return [name for name in (ROW, ID, TARGET, WEIGHT) if name in table.column_names]


def set_aside_files(place: Place) -> list[Place]:
    return _set_aside_folder(place).children()


def _set_aside_folder(place: Place) -> Place:
    return place / "set-aside"
