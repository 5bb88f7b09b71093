"""A bounded sample of a run's held-out predictions, with the cleaned rows if they are at hand."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardfit.models.held_out import HeldOut
from shardfit.prepare.relational.shuffle import receive
from shardfit.prepare.stage import Prepared
from shardfit.prepare.target import Target
from shardfit.settings import BLEND
from shardfit.storage.cache import Stored
from shardfit.storage.place import Place
from shardfit.tables.ingest import ROW

_MOST_PROBABILITIES = 2_000_000
_MOST_BLOCKS = 20


@dataclass(frozen=True)
class Part:
    """The first rows of a held-out block. `held` and `cleaned` are in the order of its views."""

    file: Place
    held: HeldOut
    cleaned: pa.Table | None

    @property
    def block(self) -> int:
        return _block_of(self.file)

    def of_model(self, name: str) -> HeldOut:
        file = self.file.parent.parent / name / self.file.name
        return _first(HeldOut.read(file, self.held.target), len(self.held.rows))


def sample(
    predictions: Place, target: Target, prepared: Stored[Prepared] | None, rows: int
) -> Iterator[Part]:
    """At most so many rows. Blocks are random samples of their folds, and so are their starts."""
    files = [file for file in (predictions / BLEND).children() if file.name.endswith(".parquet")]
    room = min(rows, _MOST_PROBABILITIES // target.outputs)
    for at in np.random.default_rng(0).permutation(len(files))[:_MOST_BLOCKS]:
        held, cleaned = _first(HeldOut.read(files[at], target), room), None
        if prepared:
            block = _block_of(files[at])
            table = receive(block, place=prepared.place, senders=prepared.facts.partitions)
            cleaned = table.take(pc.index_in(held.rows["row"], table[ROW]))
        yield Part(files[at], held, cleaned)
        if (room := room - len(held.rows)) <= 0:
            return


def joined(parts: list[HeldOut]) -> HeldOut:
    rows = pa.concat_tables(part.rows for part in parts)
    return HeldOut(rows, np.concatenate([part.predicted for part in parts]), parts[0].target)


def _first(held: HeldOut, rows: int) -> HeldOut:
    return HeldOut(held.rows.slice(0, rows), held.predicted[:rows], held.target)


def _block_of(file: Place) -> int:
    return int(PurePath(file.name).stem.rpartition("-")[2])
