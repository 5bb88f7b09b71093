"""The second stage: screen and clean the rows, and deal them out among folds and blocks."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial, reduce
from math import ceil
from operator import add

import dask.dataframe as dd
import numpy as np
import pyarrow as pa

from shardfit.errors import InputError
from shardfit.prepare.dealing import Dealer
from shardfit.prepare.folds import FEWEST_FOLDS, MOST_FOLDS, REFIT, Scheme
from shardfit.prepare.learning import Pass, Summaries, learn
from shardfit.prepare.preparation import Preparation
from shardfit.prepare.relational.building import Builder
from shardfit.prepare.relational.keys import Groups
from shardfit.prepare.relational.shuffle import Partitions, Shuffle, sent_schema
from shardfit.prepare.screening import Screened, screen
from shardfit.prepare.step import Context
from shardfit.prepare.target import ClassTarget, Target
from shardfit.storage.cache import Stored
from shardfit.storage.place import Place
from shardfit.tables.frames import each_partition, frame_of
from shardfit.tables.hashing import scramble
from shardfit.tables.ingest import ROW, Ingested, Source
from shardfit.tables.values import as_array, as_category
from shardfit_cluster import Cluster

_FEWEST_ROWS = 10
_BYTES_PER_ROW = 400  # blocks of longer rows than this get fewer rows
_TIMES_SAMPLED = 200_000


@dataclass(frozen=True)
class BlockRows:
    number: int
    fold: int
    rows: int


@dataclass(frozen=True)
class Prepared:
    """A block is received from `partitions` senders.

    Models get weights divided by `mean_weight`, so that their penalties keep their size.
    """

    partitions: int
    blocks: tuple[BlockRows, ...]
    scheme: Scheme
    target: Target
    mean_weight: float
    screened: Screened
    counts: dict[str, int]

    @property
    def rows(self) -> int:
        return sum(block.rows for block in self.blocks)

    @property
    def splits(self) -> list[int]:
        """The folds that are held out in turn."""
        folds = {block.fold for block in self.blocks if block.fold < self.scheme.splits}
        return [0] if self.scheme == REFIT else sorted(folds)


def prepare(
    recipe: Preparation,
    source: Source,
    ingested: Stored[Ingested],
    cluster: Cluster,
    place: Place,
    scratch: Place,
    refit_of: Prepared | None = None,
) -> Prepared:
    """For a refit, hold nothing out, and keep the target's scale and classes as they were."""
    table = ingested.facts
    if not table.rows:
        Screened().check(recipe, source, table)
    fitted, size, heard = place / "fitted", recipe.sizes.partition_bytes, Counter[str]()
    builder = Builder(
        recipe.side_tables(), fitted, source.folder, scratch / "tables", size, cluster, heard
    )
    context = Context(
        fitted, source.folder, key=recipe.grouping, tables=builder.train(), in_task=True
    )
    frame, entities = _bring_together(recipe.grouping, ingested, cluster, scratch / "shuffled")
    scheme = REFIT if refit_of else _choose_scheme(recipe, frame, table.rows, entities, cluster)
    cleaned_rows = entities if recipe.rolls_up else table.rows
    blocks = max(cleaned_rows, table.bytes / _BYTES_PER_ROW) / recipe.sizes.block_rows
    blocks_by_fold = np.array([ceil(share * blocks) for share in scheme.shares])
    shape = frame.npartitions, int(blocks_by_fold.sum()), len(recipe.feature_columns)
    shuffle = Shuffle(place, scratch / "dealt", *shape)
    dealer = Dealer(recipe, scheme, blocks_by_fold, context, shuffle)

    def run(learning: Pass) -> Summaries:
        summaries = each_partition(frame, partial(dealer.summarise, learning=learning))
        return cluster.reduce("learn steps", summaries, learning.merge)

    learn(recipe.clean, context, run)
    dealt = cluster.compute("clean", each_partition(frame, dealer.deal))
    rows, targets, screenings, counts = zip(*dealt, strict=True)

    screened = sum(screenings, Screened())
    screened.check(recipe, source, table)
    target = reduce(add, targets)
    if isinstance(target, ClassTarget):
        target = target.in_order(recipe.positive)
    folds = np.repeat(np.arange(len(blocks_by_fold)), blocks_by_fold).tolist()
    sizes = enumerate(zip(folds, np.sum(rows, axis=0).tolist(), strict=True))
    filled = tuple(BlockRows(number, fold, size) for number, (fold, size) in sizes if size)
    mean_weight = target.weight / max(
        1, sum(b.rows for b in filled if scheme.is_trained_on(b.fold))
    )
    prepared = Prepared(
        shuffle.finish(cluster), filled, scheme, target, mean_weight, screened, sum(counts, heard)
    )
    _check_learnable(prepared, recipe, source)
    return replace(prepared, target=target.on_scale_of(refit_of.target)) if refit_of else prepared


def _bring_together(
    key: tuple[str, ...], ingested: Stored[Ingested], cluster: Cluster, place: Place
) -> tuple[dd.DataFrame, int]:
    """The rows, with those that share the key in one partition, and how many entities they are."""
    frame = ingested.facts.frame(ingested.place)
    if not key:
        return frame, ingested.facts.rows
    partitions = Partitions.of(ingested.facts, ingested.place, cluster)
    partitions = partitions.by_key(key, place, len(frame.columns))
    if len(partitions) > 1:
        frame = frame_of(partitions.read, partitions.items, sent_schema(place))
    return frame, sum(partitions.each("count groups", partial(_count_groups, key=key)))


def _count_groups(table: pa.Table, partition: int, *, key: tuple[str, ...]) -> int:
    return Groups.by(table, key).count


def _choose_scheme(
    recipe: Preparation, frame: dd.DataFrame, rows: int, entities: int, cluster: Cluster
) -> Scheme:
    sample = None
    if recipe.validation.time or recipe.validation.column:
        survey = partial(_survey, recipe=recipe, share=_TIMES_SAMPLED / rows)
        sample = pa.concat_arrays(cluster.compute("choose folds", each_partition(frame, survey)))
    return recipe.splitting.scheme(entities, sample)


def _survey(table: pa.Table, partition: int, *, recipe: Preparation, share: float) -> pa.Array:
    """The values of the column that names folds, or a sample of the column of times."""
    table = screen(table, recipe)[0]
    if recipe.validation.column:
        return as_category(table[recipe.validation.column]).unique()[: MOST_FOLDS + 1]
    sampled = scramble(table[ROW].to_numpy(), seed=3) / 2.0**64 < share
    return as_array(table[recipe.validation.time]).filter(sampled)


def _check_learnable(prepared: Prepared, recipe: Preparation, source: Source) -> None:
    rows = prepared.rows
    if rows < _FEWEST_ROWS:
        raise InputError(
            f"{source.name} has {rows} usable rows: too few to learn from and validate on. "
            f"It takes at least {_FEWEST_ROWS}."
        )
    if len({block.fold for block in prepared.blocks}) < FEWEST_FOLDS:
        key = recipe.splitting.group or source.id_column
        raise InputError(
            f"The {rows:,} usable rows of {source.name} have too few distinct "
            f"{f'values of {key!r}' if key else 'contents'} to be split "
            f"({prepared.scheme.describe()}). Rows that are alike in that stay in one fold."
        )
    if not prepared.splits:
        raise InputError(
            f"None of the {rows:,} usable rows of {source.name} fell in the "
            f"{prepared.scheme.describe()}. Raise validation.holdout, or use validation.folds."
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
