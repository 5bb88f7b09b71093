"""The second stage: screen and clean each partition, and deal its rows out among blocks.

A block holds rows of one fold, chosen and ordered by hash. So a model trains on a split by
streaming whole blocks, a sorted file is harmless, and nothing depends on the partitions. Each
partition's file has one record batch per block; reading a block gathers its batch from each.
"""

from dataclasses import dataclass
from functools import partial
from math import ceil

import dask.dataframe as dd
import numpy as np
import pyarrow as pa

from shardfit.cache import Stored
from shardfit.errors import InputError
from shardfit.prepare.folds import Scheme
from shardfit.prepare.hashing import scramble
from shardfit.prepare.screening import Screened, screen
from shardfit.prepare.step import clean
from shardfit.prepare.target import TRANSFORMS, Moments, Target
from shardfit.recipe import Recipe
from shardfit.storage import Place
from shardfit.tables.columns import ID, TARGET
from shardfit.tables.frames import each_partition, frame_of
from shardfit.tables.ingest import ROW, Ingested, Source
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
    def splits(self) -> list[int]:
        """The folds that are held out in turn."""
        return sorted({block.fold for block in self.blocks if block.fold < self.scheme.splits})

    def frame(self, place: Place, blocks: list[BlockRows]) -> dd.DataFrame:
        """The cleaned rows as a Dask dataframe, with a partition for each of these blocks."""
        with _rows_file(place, 0).open() as file:
            schema = pa.ipc.open_file(file).schema
        read = partial(_read_block, place=place, partitions=self.partitions)
        return frame_of(read, [block.number for block in blocks], schema)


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
    rows, moments, counts = zip(*dealt, strict=True)

    screened = sum(counts, Screened())
    screened.check(recipe, source, table)
    folds = np.repeat(np.arange(len(blocks_by_fold)), blocks_by_fold).tolist()
    filled = enumerate(zip(folds, sum(rows).tolist(), strict=True))
    prepared = Prepared(
        len(dealt),
        tuple(BlockRows(number, fold, size) for number, (fold, size) in filled if size),
        scheme,
        Target(recipe.target_transform, sum(moments, Moments())),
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
) -> tuple[np.ndarray, Moments, Screened]:
    kept, aside, counts = screen(table, recipe)
    if len(aside):
        (place / "set-aside" / f"{partition:08}.arrow").write_table(aside)
    table = clean(table, recipe.clean)
    identity = [name for name in (ROW, ID, TARGET) if name in table.column_names]
    if recipe.validation.group:
        keys = [recipe.validation.group]
    else:
        keys = [ID] if ID in identity else recipe.feature_columns
    folds = recipe.validation.assign((table[key] for key in keys), scheme)

    first_blocks = np.cumsum(blocks_by_fold) - blocks_by_fold
    lots = (scramble(table[ROW].to_numpy()) >> 32).astype(np.int64)
    blocks = first_blocks[folds] + lots % blocks_by_fold[folds]
    chosen = np.flatnonzero(kept)
    order = chosen[np.argsort(blocks[chosen].astype(np.uint32))]
    sizes = np.bincount(blocks[chosen], minlength=blocks_by_fold.sum())
    wanted = table.select([*identity, *recipe.feature_columns])
    rows = wanted.combine_chunks().to_batches()[0].take(order)
    with _rows_file(place, partition).create() as file, pa.ipc.new_file(file, rows.schema) as out:
        for end, size in zip(np.cumsum(sizes), sizes, strict=True):
            out.write_batch(rows.slice(end - size, size))

    trained_on = [fold for fold in range(len(scheme.shares)) if scheme.is_trained_on(fold)]
    targets = table[TARGET].to_numpy()[chosen[np.isin(folds[chosen], trained_on)]]
    return sizes, Moments.of(TRANSFORMS[recipe.target_transform].forward(targets)), counts


def _check_learnable(prepared: Prepared, recipe: Recipe, source: Source) -> None:
    rows = prepared.screened.kept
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
    if prepared.target.moments.low == prepared.target.moments.high:
        value = prepared.target.decode(np.zeros(1))[0]
        raise InputError(
            f"{recipe.target!r} is {value:g} in every training row of {source.name}, "
            "so there is nothing to learn."
        )


def _rows_file(place: Place, partition: int) -> Place:
    return place / f"{partition}.arrow"


def _read_block(number: int, *, place: Place, partitions: int) -> pa.Table:
    batches = []
    for partition in range(partitions):
        with _rows_file(place, partition).open() as file:
            batches.append(pa.ipc.open_file(file).get_batch(number))
    return pa.table(pa.concat_batches(batches))
