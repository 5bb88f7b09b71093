"""What a run keeps, besides its models, to judge later rows by: ranges, inputs and rows seen."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from operator import call

import numpy as np
import pyarrow as pa

from shardfit.ensemble import ranges
from shardfit.ensemble.weights import Blend
from shardfit.models.held_out import HeldOut, predictions_file
from shardfit.prepare.hashing import scramble
from shardfit.prepare.relational.keys import hash_keys
from shardfit.prepare.relational.shuffle import receive
from shardfit.prepare.stage import Prepared
from shardfit.prepare.target import NumberTarget
from shardfit.recipe import Recipe
from shardfit.run_folder import MODEL
from shardfit.scoring import seen, watch
from shardfit.storage import Place
from shardfit.tables.ingest import ROW, read_partition
from shardfit.training import Stages, Trainer

_SAMPLE_ROWS = 20_000
_SAMPLE_BYTES = 8 * 2**20


def write_keepsakes(trainer: Trainer, stages: Stages, run: Place) -> dict[str, str]:
    """Store them in the run, and return the checksums of those that belong to its model."""
    recipe, ingested, validated = trainer.recipe, stages.ingested.facts, stages.validated
    share = min(_SAMPLE_ROWS / ingested.rows, _SAMPLE_BYTES / ingested.bytes)
    files, fits = [watch.FILE], []
    if isinstance(validated.prepared.facts.target, NumberTarget):
        blend, prepared = stages.blended.facts.blend, validated.prepared
        models = {name: validated.models[name].place for name in blend.weights}
        fit = _RangeFit(recipe, prepared.facts, prepared.place, models, blend, stages.blended.place)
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
    """`rows`, `models` and `blended` are the folders of those stages."""

    recipe: Recipe
    prepared: Prepared
    rows: Place
    models: Mapping[str, Place]
    blend: Blend
    blended: Place

    def write(self, model: Place) -> None:
        held = [block for block in self.prepared.blocks if block.fold in self.prepared.splits]
        before = accumulate((block.rows for block in held), initial=0)
        wanted = zip(held, (ranges.MOST_ROWS - rows for rows in before), strict=False)
        parts = [self._read(block.number, room) for block, room in wanted if room > 0]
        categories, numbers, errors = map(np.concatenate, zip(*parts, strict=True))
        ranges.Ranges.fit(ranges.Clues(categories, numbers), errors).write(model)

    def _read(self, block: int, most: int) -> tuple[np.ndarray, ...]:
        target = self.prepared.target
        held, *members = (
            HeldOut.read(predictions_file(place, block), target)
            for place in (self.blended, *self.models.values())
        )
        cleaned = receive(block, place=self.rows, senders=self.prepared.partitions)
        order = np.argsort(cleaned[ROW])
        positions = order[np.searchsorted(cleaned[ROW], held.rows["row"][:most], sorter=order)]
        encoded = (target.encode(member.predicted[:most]) for member in members)
        predictions = dict(zip(self.models, encoded, strict=True))
        clues = ranges.Clues.of(
            cleaned.take(positions), self.recipe.features, predictions, self.blend
        )
        errors = target.encode(held.predicted[:most, 0]) - target.encode(held.truth[:most])
        return clues.categories, clues.numbers, np.abs(errors)
