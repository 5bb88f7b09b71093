"""What the prepare stage does to one partition.

A block holds rows of one fold, chosen and ordered by hash. So a model trains on a split by
streaming whole blocks, a sorted file is harmless, and nothing depends on the partitions. Each
partition's file has one record batch per block; reading a block gathers its batch from each.
"""

from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shardfit.prepare.folds import GAP, Scheme
from shardfit.prepare.hashing import scramble
from shardfit.prepare.learning import Pass, Summaries
from shardfit.prepare.screening import Screened, screen
from shardfit.prepare.step import Context, clean
from shardfit.prepare.target import ClassTarget, NumberTarget, Target
from shardfit.recipe import Recipe
from shardfit.storage import Place
from shardfit.tables.columns import FOLD, ID, TARGET, WEIGHT
from shardfit.tables.ingest import ROW
from shardfit.tables.values import as_array


class Dealt(NamedTuple):
    rows_by_block: np.ndarray
    target: Target
    screened: Screened
    counts: Counter[str]


@dataclass(frozen=True)
class Dealer:
    recipe: Recipe
    scheme: Scheme
    blocks_by_fold: np.ndarray
    context: Context
    place: Place

    def summarise(self, table: pa.Table, partition: int, learning: Pass) -> Summaries:
        """What the steps of a pass learn from a partition's training rows."""
        table = self._with_folds(screen(table, self.recipe)[0])
        return learning.summarise(table.filter(self._is_trained_on(table)))

    def deal(self, table: pa.Table, partition: int) -> Dealt:
        """Screen and clean a partition, and store its rows by block."""
        recipe, context = self.recipe, replace(self.context, counts=Counter())
        table, aside, screened = screen(table, recipe)
        if len(aside):
            (_set_aside_folder(self.place) / f"{partition:08}.arrow").write_table(aside)
        table = clean(self._with_folds(table), recipe.clean, context)
        sizes = self._store(table, _rows_file(self.place, partition))

        weights = table[WEIGHT].to_numpy() * self._is_trained_on(table)
        target: Target
        if recipe.task == "classification":
            target = ClassTarget.of(table[TARGET], weights)
        else:
            target = NumberTarget.of(table[TARGET], weights, recipe.target_transform)
        return Dealt(sizes, target, screened, context.counts)

    def _with_folds(self, table: pa.Table) -> pa.Table:
        validation = self.recipe.validation
        if validation.group:
            keys = [validation.group]
        elif ID in table.column_names:
            keys = [ID]
        else:
            keys = list(self.recipe.columns("predict").required)
        folds = validation.folds_of(table, keys, self.scheme)
        table = table.append_column(FOLD, pa.array(folds))
        return table.filter(folds != GAP) if GAP in folds else table

    def _is_trained_on(self, table: pa.Table) -> np.ndarray:
        return np.asarray(table[FOLD]) >= (0 if self.scheme.is_trained_on(0) else 1)

    def _store(self, table: pa.Table, file: Place) -> np.ndarray:
        folds = table[FOLD].to_numpy()
        first_blocks = np.cumsum(self.blocks_by_fold) - self.blocks_by_fold
        lots = (scramble(table[ROW].to_numpy()) >> 32).astype(np.int64)
        blocks = first_blocks[folds] + lots % self.blocks_by_fold[folds]
        sizes = np.bincount(blocks, minlength=self.blocks_by_fold.sum())
        wanted = table.select([*identity_columns(table), *self.recipe.feature_columns])
        rows = pa.record_batch([as_array(column) for column in wanted.columns], wanted.schema)
        rows = rows.take(np.argsort(blocks.astype(np.uint32)))
        with file.create() as stream, pa.ipc.new_file(stream, rows.schema) as out:
            for end, size in zip(np.cumsum(sizes), sizes, strict=True):
                out.write_batch(rows.slice(end - size, size))
        return sizes


def identity_columns(table: pa.Table) -> list[str]:
    """The columns that say which row a row is and how it is scored."""
    return [name for name in (ROW, ID, TARGET, WEIGHT) if name in table.column_names]


def read_block(number: int, *, place: Place, partitions: int) -> pa.Table:
    batches = []
    for partition in range(partitions):
        with _rows_file(place, partition).open() as file:
            batches.append(pa.ipc.open_file(file).get_batch(number))
    return pa.table(pa.concat_batches(batches))


def block_schema(place: Place) -> pa.Schema:
    with _rows_file(place, 0).open() as file:
        return pa.ipc.open_file(file).schema


def set_aside_files(place: Place) -> list[Place]:
    return _set_aside_folder(place).children()


def _rows_file(place: Place, partition: int) -> Place:
    return place / f"{partition}.arrow"


def _set_aside_folder(place: Place) -> Place:
    return place / "set-aside"
