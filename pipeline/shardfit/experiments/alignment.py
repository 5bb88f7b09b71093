"""Bringing runs' held-out predictions into the same blocks and order, or refusing to."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from math import ceil

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shardfit.errors import InputError
from shardfit.models.held_out import predictions_file, read_predictions, write_predictions
from shardfit.prepare.folds import MOST_FOLDS
from shardfit.prepare.relational.shuffle import receive, send
from shardfit.prepare.stage import BlockRows
from shardfit.run_folder import PREDICTIONS
from shardfit.serving.run import Run
from shardfit.settings import BLEND
from shardfit.storage.place import Place
from shardfit_cluster import Cluster

_VALUES_PER_LOT = 400_000
_FOLDS = (
    "folds",
    "Train them with the same [validation]. Without an id, also give them the same "
    "validation.duplicates, or folds follow the columns that each recipe reads.",
)
_ROWS = "rows", "Train them on the same table, with the same id."
_COMPARED = {
    "id": _ROWS,
    "target": ("targets", "Train them on the same table and target."),
    "weight": ("rows' weights", "Train them with the same weight."),
    "fold": _FOLDS,
}
_IDENTITY = ["row", *_COMPARED]


def held_out_files(run: Run) -> list[Place]:
    files = (run.place / PREDICTIONS / BLEND).children()
    return [file for file in files if file.name.endswith(".parquet")]


def align(runs: Mapping[str, Run], cluster: Cluster, place: Place) -> list[BlockRows]:
    """Store each run's predictions under `place / name`, in blocks of one fold that match."""
    files = {name: held_out_files(run) for name, run in runs.items()}
    if len({len(own) for own in files.values()}) == 1:
        side_by_side = enumerate(zip(*files.values(), strict=True))
        copied = cluster.map("compare", _copy_if_alike, side_by_side, [place / n for n in runs])
        if all(copied):
            return list(filter(None, copied))
        for name in runs:
            (place / name).remove()
    first = next(iter(runs.values()))
    values = sum(cluster.map("count", _count, next(iter(files.values()))))
    lots = ceil(values * first.manifest.design.target.outputs / _VALUES_PER_LOT)
    senders = [(place / n / "sent", at, file) for n in runs for at, file in enumerate(files[n])]
    cluster.map("deal", _deal, senders, lots)
    members = [_Member(str(run.place), place / n, len(files[n])) for n, run in runs.items()]
    matched = cluster.map("align", partial(_match, members=members), range(lots))
    return [block for blocks in matched for block in blocks]


@dataclass(frozen=True)
class _Member:
    run: str
    place: Place
    senders: int


def _copy_if_alike(files: tuple[int, tuple[Place, ...]], places: list[Place]) -> BlockRows | None:
    """Runs with the same sizes have the same blocks already, and need no dealing."""
    number, (first, *others) = files
    rows = read_predictions(first, _IDENTITY)
    if not len(rows) or not all(read_predictions(f, _IDENTITY).equals(rows) for f in others):
        return None
    for file, place in zip([first, *others], places, strict=True):
        file.copy_to(predictions_file(place, number))
    return BlockRows(number, rows["fold"][0].as_py(), len(rows))


def _count(file: Place) -> int:
    with file.open() as opened:
        return int(pq.ParquetFile(opened).metadata.num_rows)


def _deal(sender: tuple[Place, int, Place], lots: int) -> None:
    place, number, file = sender
    table = read_predictions(file)
    send(table, table["row"].to_numpy() % lots, lots, place, number)


def _match(lot: int, *, members: list[_Member]) -> list[BlockRows]:
    tables = (receive(lot, place=m.place / "sent", senders=m.senders) for m in members)
    first = None
    for member, unsorted in zip(members, tables, strict=True):
        table = unsorted.sort_by("row")
        first = table if first is None else first
        _check_alike(first, table, members[0].run, member.run)
        blocks = []
        for fold in np.unique(table["fold"]).tolist():
            rows = table.filter(pc.equal(table["fold"], fold))
            blocks.append(BlockRows(lot * MOST_FOLDS + fold, fold, len(rows)))
            write_predictions(predictions_file(member.place, blocks[-1].number), rows)
    return blocks


def _check_alike(first: pa.Table, other: pa.Table, first_run: str, other_run: str) -> None:
    def refusal(what: str, cure: str, example: str) -> InputError:
        return InputError(
            f"{first_run} and {other_run} can't be blended: their {what} differ. {example}. {cure}"
        )

    if len(odd := np.setxor1d(first["row"], other["row"])):
        raise refusal(*_FOLDS, f"Only one of them held out row {odd[0] + 1:,}")
    if ("id" in first.column_names) != ("id" in other.column_names):
        raise refusal(*_ROWS, "Only one of them has ids")
    for column, difference in _COMPARED.items():
        if column in first.column_names and not first[column].equals(other[column]):
            at = pc.index(pc.not_equal(first[column], other[column]), True).as_py()
            cells = " and ".join(repr(table[column][at].as_py()) for table in (first, other))
            row = first["row"][at].as_py() + 1
            raise refusal(*difference, f"Row {row:,} has the {column} {cells}")
