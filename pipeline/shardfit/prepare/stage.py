"""The second stage: screen and clean each partition, and deal its rows out among blocks.

A block holds rows of one fold, chosen and ordered by hash. So a model trains on a split by
streaming whole blocks, a sorted file is harmless, and nothing depends on the partitions. Each
partition's file has one record batch per block; reading a block gathers its batch from each.
"""

from dataclasses import dataclass
from functools import partial, reduce
from math import ceil
from operator import add
from typing import NamedTuple

import dask.dataframe as dd
import numpy as np
import pyarrow as pa

from shardfit.cache import Stored
from shardfit.errors import InputError
from shardfit.prepare.folds import Scheme
from shardfit.prepare.hashing import scramble
from shardfit.prepare.screening import Screened, screen
from shardfit.prepare.step import clean
from shardfit.prepare.target import ClassTarget, NumberTarget, Target
from shardfit.recipe import Recipe
from shardfit.storage import Place
from shardfit.tables.columns import FOLD, ID, TARGET, WEIGHT
from shardfit.tables.frames import each_partition, frame_of
from shardfit.tables.ingest import ROW, Ingested, Source
from shardfit.tables.values import as_array
from shardfit_cluster import Cluster

_FEWEST_ROWS = 10
_FEWEST_FOLDS = 3  # one to hold out, and two to cross-fit
_BYTES_PER_ROW = 400  # blocks of longer rows than this get fewer rows


@dataclass(frozen=True)
class BlockRows:
    number: int
    fold: int
    rows: int


@dataclass(frozen=True)
class Prepared:
    partitions: int
    blocks: tuple[BlockRows, ...]
    scheme: Scheme
    target: Target
    screened: Screened

    @property
    def rows(self) -> int:
        return sum(block.rows for block in self.blocks)

    @property
    def mean_weight(self) -> float:
        """Of the training rows. Models get weights of mean 1, so that penalties keep their size."""
        rows = sum(block.rows for block in self.blocks if self.scheme.is_trained_on(block.fold))
        return self.target.weight / rows

    @property
    def splits(self) -> list[int]:
        """The folds that are held out in turn."""
        return sorted({block.fold for block in self.blocks if block.fold < self.scheme.splits})

    def frame(self, place: Place, blocks: list[BlockRows]) -> dd.DataFrame:
        """The cleaned rows as a Dask dataframe, with a partition for each of these blocks."""
        with _rows_file(place, 0).open() as file:
            schema = pa.ipc.open_file(file).schema
        read = partial(_read_block, place=place, partitions=self.partitions)
        return frame_of(read, [block.number for block in blocks], schema)


class _Dealt(NamedTuple):
    rows_by_block: np.ndarray
    target: Target
    screened: Screened


def set_aside_files(place: Place) -> list[Place]:
    return (place / "set-aside").children()


def prepare(
    recipe: Recipe, source: Source, ingested: Stored[Ingested], cluster: Cluster, place: Place
) -> Prepared:
    table = ingested.facts
    if not table.rows:
        Screened().check(recipe, source, table)
    scheme = recipe.validation.scheme(table.rows)
    blocks = max(table.rows, table.bytes / _BYTES_PER_ROW) / recipe.sizes.block_rows
    blocks_by_fold = np.array([ceil(share * blocks) for share in scheme.shares])
    deal = partial(_deal, recipe=recipe, scheme=scheme, blocks_by_fold=blocks_by_fold, place=place)
    dealt = cluster.compute("clean", each_partition(table.frame(ingested.place), deal))
    rows, targets, counts = zip(*dealt, strict=True)

    screened = sum(counts, Screened())
    screened.check(recipe, source, table)
    target = reduce(add, targets)
    if isinstance(target, ClassTarget):
        target = target.in_order(recipe.positive)
    folds = np.repeat(np.arange(len(blocks_by_fold)), blocks_by_fold).tolist()
    filled = enumerate(zip(folds, np.sum(rows, axis=0).tolist(), strict=True))
    prepared = Prepared(
        len(dealt),
        tuple(BlockRows(number, fold, size) for number, (fold, size) in filled if size),
        scheme,
        target,
        screened,
    )
    _check_learnable(prepared, recipe, source)
    return prepared


def _deal(
    table: pa.Table,
    partition: int,
    *,
    recipe: Recipe,
    scheme: Scheme,
    blocks_by_fold: np.ndarray,
    place: Place,
) -> _Dealt:
    table, aside, counts = screen(table, recipe)
    if len(aside):
        (place / "set-aside" / f"{partition:08}.arrow").write_table(aside)
    if recipe.validation.group:
        keys = [recipe.validation.group]
    elif ID in table.column_names:
        keys = [ID]
    else:
        keys = list(recipe.columns("predict").required)
    folds = recipe.validation.assign((table[key] for key in keys), scheme)
    table = clean(table.append_column(FOLD, pa.array(folds)), recipe.clean)

    folds = table[FOLD].to_numpy()
    first_blocks = np.cumsum(blocks_by_fold) - blocks_by_fold
    lots = (scramble(table[ROW].to_numpy()) >> 32).astype(np.int64)
    blocks = first_blocks[folds] + lots % blocks_by_fold[folds]
    sizes = np.bincount(blocks, minlength=blocks_by_fold.sum())
    wanted = table.select([*identity_columns(table), *recipe.feature_columns])
    rows = pa.record_batch([as_array(column) for column in wanted.columns], wanted.schema)
    rows = rows.take(np.argsort(blocks.astype(np.uint32)))
    with _rows_file(place, partition).create() as file, pa.ipc.new_file(file, rows.schema) as out:
        for end, size in zip(np.cumsum(sizes), sizes, strict=True):
            out.write_batch(rows.slice(end - size, size))

    trained_on = (folds > 0) | scheme.is_trained_on(0)
    weights = table[WEIGHT].to_numpy() * trained_on
    target: Target
    if recipe.task == "classification":
        target = ClassTarget.of(table[TARGET], weights)
    else:
        target = NumberTarget.of(table[TARGET], weights, recipe.target_transform)
    return _Dealt(sizes, target, counts)


def identity_columns(table: pa.Table) -> list[str]:
    """The columns that say which row a row is and how it is scored."""
    return [name for name in (ROW, ID, TARGET, WEIGHT) if name in table.column_names]


def _check_learnable(prepared: Prepared, recipe: Recipe, source: Source) -> None:
    rows = prepared.rows
    if rows < _FEWEST_ROWS:
        raise InputError(
            f"{source.name} has {rows} usable rows: too few to learn from and validate on. "
            f"It takes at least {_FEWEST_ROWS}."
        )
    if len({block.fold for block in prepared.blocks}) < _FEWEST_FOLDS or not prepared.splits:
        key = recipe.validation.group or source.id_column
        raise InputError(
            f"The {rows:,} usable rows of {source.name} have too few distinct "
            f"{f'values of {key!r}' if key else 'contents'} to be split as a "
            f"{prepared.scheme.describe()} scheme. Rows that are alike in that stay in one fold."
        )
    if not prepared.target.weight:
        raise InputError(f"{recipe.weight!r} is 0 in every training row of {source.name}.")
    if value := prepared.target.only_value:
        raise InputError(
            f"{recipe.target!r} is {value} in every training row of {source.name}, "
            "so there is nothing to learn."
        )
    if recipe.metric == "f1" and prepared.target.outputs != 2:
        raise InputError(
            f"f1 is for two classes, and {recipe.target!r} has {prepared.target.outputs}. "
            "Use log_loss or accuracy, or set positive_from."
        )


def _rows_file(place: Place, partition: int) -> Place:
    return place / f"{partition}.arrow"


def _read_block(number: int, *, place: Place, partitions: int) -> pa.Table:
    batches = []
    for partition in range(partitions):
        with _rows_file(place, partition).open() as file:
            batches.append(pa.ipc.open_file(file).get_batch(number))
    return pa.table(pa.concat_batches(batches))
