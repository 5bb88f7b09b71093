"""What a run keeps, besides its models, to judge later rows by: ranges, inputs and rows seen."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from operator import call

import numpy as np
import pyarrow as pa

from shardfit.ensemble import ranges
from shardfit.ensemble.blend import Blended
from shardfit.features.blocks import Block
from shardfit.features.stage import block_order, stored_blocks
from shardfit.models.held_out import HeldOut, predictions_file
from shardfit.models.stage import outputs_file
from shardfit.predicting import watch
from shardfit.prepare.relational.keys import hash_keys
from shardfit.prepare.relational.shuffle import receive
from shardfit.prepare.target import NumberTarget
from shardfit.recipes.recipe import Recipe
from shardfit.run_folder import MODEL
from shardfit.scoring import seen
from shardfit.storage.cache import Stored
from shardfit.storage.place import Place
from shardfit.tables.hashing import scramble
from shardfit.tables.ingest import ROW, read_partition
from shardfit.training.trainer import Fit, Stages, Trainer

_SAMPLE_ROWS = 20_000
_SAMPLE_BYTES = 8 * 2**20
_MORE_ROWS = 80_000


def write_keepsakes(trainer: Trainer, stages: Stages, run: Place) -> dict[str, str]:
    """Store them in the run, and return the checksums of those that belong to its model."""
    recipe, ingested, validated = trainer.recipe, stages.ingested.facts, stages.validated
    share = min(_SAMPLE_ROWS / ingested.rows, _SAMPLE_BYTES / ingested.bytes)
    files, fits = [watch.FILE], []
    if isinstance(validated.prepared.facts.target, NumberTarget):
        fit = _RangeFit(recipe, validated, stages.blended)
        files, fits = [*files, ranges.FILE], [partial(fit.write, run / MODEL)]
    partitions = enumerate(ingested.items(stages.ingested.place))
    notes = [partial(_note, partition, recipe, share, run) for partition in partitions]
    # The slow fit goes first, so that the quick tasks fill in around it.
    samples = trainer.cluster.map("keep", call, [*fits, *notes])[len(fits) :]
    trainer.cluster.map("watch", _fit_watch, [pa.concat_tables(samples)], recipe, run / MODEL)
    return {f"{MODEL}/{name}": (run / MODEL / name).checksum() for name in files}


def _note(
    partition: tuple[int, tuple[Place, int]], recipe: Recipe, share: float, run: Place
) -> pa.Table:
    """Remember a partition's rows, and return a sample of them."""
    number, table = partition[0], read_partition(partition[1])
    seen.remember(table, recipe.columns("predict"), run, number)
    return table.filter(scramble(table[ROW].to_numpy(), seed=4) / 2.0**64 < share).combine_chunks()


def _fit_watch(sample: pa.Table, recipe: Recipe, model: Place) -> None:
    # New rows come in new groups or at later times, and so do those that set the shares.
    group = recipe.splitting.group
    keys = hash_keys(sample, [group])[0] if group else sample[ROW].to_numpy()
    is_later = scramble(keys, seed=5) % 4 == 0
    if time := recipe.validation.time:
        times = np.nan_to_num(sample[time].to_numpy(), nan=-np.inf)
        is_later = times > np.quantile(times, 0.8, method="lower")
    halves = sample.filter(~is_later), sample.filter(is_later)
    known, later = halves if all(map(len, halves)) else (sample, sample)
    watch.Watch.fit(known, later, recipe.columns("predict")).write(model)


@dataclass(frozen=True)
class _RangeFit:
    recipe: Recipe
    fit: Fit
    blended: Stored[Blended]

    def write(self, model: Place) -> None:
        prepared = self.fit.prepared.facts
        blocks = stored_blocks(prepared, self.fit.featurized.place)
        held = [block for block in blocks if block.fold in prepared.splits]
        categories, numbers, errors = _gather(self._held_out, held, ranges.MOST_ROWS)
        # A few thousand held-out rows can't tell how each category errs. Stacking has left
        # predictions of the training rows by copies that didn't see them, and those can.
        stacked = self.recipe.stacked_on
        names = [
            name for name, each in self.recipe.models.items() if name in stacked and each.predicts
        ]
        trained, more = [block for block in blocks if block not in held], None
        if names and trained and len(errors) < ranges.MOST_ROWS:
            first, second = _gather(partial(self._cross_fitted, names[0]), trained, _MORE_ROWS)
            more = first, second
        ranges.Ranges.fit(ranges.Clues(categories, numbers), errors, more).write(model)

    def _held_out(self, block: Block, most: int) -> tuple[np.ndarray, ...]:
        target, blend = self.fit.prepared.facts.target, self.blended.facts.blend
        held, *members = (
            HeldOut.read(predictions_file(place, block.number), target)
            for place in (self.blended.place, *(self.fit.models[n].place for n in blend.weights))
        )
        encoded = (target.encode(member.predicted[:most]) for member in members)
        predictions = dict(zip(blend.weights, encoded, strict=True))
        clues = ranges.Clues.of(
            self._cleaned(block, most), self.recipe.features, predictions, blend
        )
        errors = target.encode(held.truth[:most]) - target.encode(held.predicted[:most, 0])
        return clues.categories, clues.numbers, errors

    def _cross_fitted(self, name: str, block: Block, most: int) -> tuple[np.ndarray, ...]:
        outputs = outputs_file(self.fit.models[name].place, 0, block)
        views, truth, _ = replace(block, files=(*block.files, outputs)).load()
        errors = (truth - views[name].values[views[name].starts[:-1]])[:most].astype(np.float64)
        cleaned = self._cleaned(block, most)
        return ranges.categories_of(cleaned, self.recipe.features, len(errors)), errors

    def _cleaned(self, block: Block, most: int) -> pa.Table:
        prepared = self.fit.prepared
        rows = receive(block.number, place=prepared.place, senders=prepared.facts.partitions)
        return rows.take(block_order(rows)[:most])


def _gather(
    read: Callable[[Block, int], tuple[np.ndarray, ...]], blocks: list[Block], rows: int
) -> list[np.ndarray]:
    """The arrays of the blocks' first `rows` rows, end to end."""
    room = (rows - before for before in accumulate((block.rows for block in blocks), initial=0))
    parts = [read(block, most) for block, most in zip(blocks, room, strict=False) if most > 0]
    return [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]
