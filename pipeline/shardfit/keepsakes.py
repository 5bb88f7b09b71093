"""What a run keeps, besides its models, to judge later rows by: ranges, inputs and rows seen."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate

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
    partitions = enumerate(ingested.items(stages.ingested.place))
    sample = pa.concat_tables(
        trainer.cluster.map("note rows", _note, partitions, recipe, share, run)
    )
    tasks: dict[str, _WatchFit | _RangeFit] = {watch.FILE: _WatchFit(recipe, sample)}
    if isinstance(validated.prepared.facts.target, NumberTarget):
        blend = stages.blended.facts.blend
        models = {name: validated.models[name].place for name in blend.weights}
        prepared = validated.prepared
        tasks[ranges.FILE] = _RangeFit(
            recipe, prepared.facts, prepared.place, models, blend, stages.blended.place
        )
    trainer.cluster.map("calibrate", _write, tasks.values(), run / MODEL)
    return {f"{MODEL}/{name}": (run / MODEL / name).checksum() for name in tasks}


def _note(
    partition: tuple[int, tuple[Place, int]], recipe: Recipe, share: float, run: Place
) -> pa.Table:
    """Remember a partition's rows, and return a sample of them."""
    number, table = partition[0], read_partition(partition[1])
    seen.remember(table, recipe.columns("predict"), run, number)
    return table.filter(scramble(table[ROW].to_numpy(), seed=4) / 2.0**64 < share).combine_chunks()


@dataclass(frozen=True)
class _WatchFit:
    recipe: Recipe
    sample: pa.Table

    def __call__(self) -> watch.Watch:
        # New rows come in new groups or at later times, and so do those that set the shares.
        group = self.recipe.splitting.group
        keys = hash_keys(self.sample, [group])[0] if group else self.sample[ROW].to_numpy()
        later = scramble(keys, seed=5) % 4 == 0
        if time := self.recipe.validation.time:
            times = np.nan_to_num(self.sample[time].to_numpy(), nan=-np.inf)
            later = times > np.quantile(times, 0.8, method="lower")
        halves = self.sample.filter(~later), self.sample.filter(later)
        known, later_rows = halves if all(map(len, halves)) else (self.sample, self.sample)
        return watch.Watch.fit(known, later_rows, self.recipe.columns("predict"))


@dataclass(frozen=True)
class _RangeFit:
    """`rows`, `models` and `blended` are the folders of those stages."""

    recipe: Recipe
    prepared: Prepared
    rows: Place
    models: Mapping[str, Place]
    blend: Blend
    blended: Place

    def __call__(self) -> ranges.Ranges:
        held = [block for block in self.prepared.blocks if block.fold in self.prepared.splits]
        before = accumulate((block.rows for block in held), initial=0)
        wanted = zip(held, (ranges.MOST_ROWS - rows for rows in before), strict=False)
        parts = [self._read(block.number, room) for block, room in wanted if room > 0]
        categories, numbers, errors = map(np.concatenate, zip(*parts, strict=True))
        return ranges.Ranges.fit(ranges.Clues(categories, numbers), errors)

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


def _write(fit: _WatchFit | _RangeFit, model: Place) -> None:
    fit().write(model)
