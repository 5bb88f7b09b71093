"""The first stage: one streaming pass from a user's files to partitions that workers can map."""

import os
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from shardfit.errors import InputError
from shardfit.storage.place import Place
from shardfit.tables.columns import ROW, Columns, ReadSettings
from shardfit.tables.conversion import TableReader
from shardfit.tables.reading import check_columns, line_of, open_table
from shardfit.tables.selection import Selection
from shardfit.tables.sources import SourceFile, find_files, fingerprints, for_each
from shardfit_cluster import stop_if_cancelled

if TYPE_CHECKING:
    import dask.dataframe as dd

    from shardfit_cluster import Cluster

__all__ = [
    "ROW",
    "Ingested",
    "Listing",
    "Source",
    "in_pieces",
    "ingest",
    "read_partition",
    "unreadable_notes",
]

_MOST_CHUNKS = 32  # Each small file makes one, and every later stage would pay for it.


@dataclass(frozen=True)
class Listing:
    """A table's files, its name for messages, and where side tables and photos are looked for."""

    name: str
    files: tuple[SourceFile, ...]
    folder: Place

    @classmethod
    def of(cls, data: str, files: Sequence[SourceFile] | None = None) -> "Listing":
        files = tuple(files or find_files(data))
        name = files[0].name if len(files) == 1 else repr(Place(data))
        folder = Place.at(files[0].url).parent
        for _ in files[0].partitions:
            folder = folder.parent
        return cls(name, files, folder)

    def within(self, selection: Selection) -> "Listing":
        """Without the files whose folders' names fail the conditions. Those are never opened."""
        if not (files := tuple(filter(selection.may_be_in, self.files))):
            raise InputError(f"No row of {self.name} meets {' and '.join(selection.where)}.")
        return replace(self, files=files)


@dataclass(frozen=True)
class Source:
    """A table's files as they were when the job began, and how to read them."""

    name: str
    files: tuple[SourceFile, ...]
    columns: Columns
    settings: ReadSettings
    id_column: str | None
    folder: Place
    selection: Selection

    @classmethod
    def find(cls, data: str, columns: Columns, settings: ReadSettings) -> "Source":
        """List the files and look for the columns, so that a missing one is told at once."""
        return cls.of(Listing.of(data), columns, settings, Selection())

    @classmethod
    def of(
        cls, listing: Listing, columns: Columns, settings: ReadSettings, selection: Selection
    ) -> "Source":
        files = listing.within(selection).files
        id_column = check_columns(files, selection.beside(columns), settings)
        return cls(listing.name, files, columns, settings, id_column, listing.folder, selection)

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)

    def fingerprints(self) -> list[str]:
        """These change whenever the rows that are read do."""
        selection = [repr(self.selection)] if self.selection else []
        return [*fingerprints(self.files), *selection]

    def open(self, number: int, fetched: SourceFile | None = None) -> TableReader:
        file, may_lack = fetched or self.files[number], len(self.files) > 1
        reader = open_table(
            file, self.columns, self.settings, may_lack, self.selection, str(number)
        )
        if (reader.id_column is None) != (self.id_column is None):
            raise InputError(
                f"Only one of {self.files[0].name} and {file.name} has the id column "
                f"{reader.id_column or self.id_column!r}. Give it to every file or to none."
            )
        return reader


@dataclass
class Ingested:
    """The partitions' names and rows, in the order of the files.

    Rows keep their numbers when a selection passes over others, which `rows_by_file` counts too.
    """

    partitions: dict[str, int] = field(default_factory=dict)
    rows_by_file: list[int] = field(default_factory=list)
    bytes: int = 0
    unreadable: dict[str, int] = field(default_factory=dict)
    malformed: list[tuple[int, int, str, str]] = field(default_factory=list)
    is_selected: bool = False

    @property
    def rows(self) -> int:
        return sum(self.partitions.values())

    def extend(self, later: "Ingested") -> None:
        self.partitions |= later.partitions
        self.rows_by_file += later.rows_by_file
        self.bytes += later.bytes
        self.unreadable = dict(Counter(self.unreadable) + Counter(later.unreadable))
        self.malformed += later.malformed

    def notes(self) -> list[str]:
        return unreadable_notes(self.unreadable)

    def locate(self, row: int) -> tuple[int, int]:
        """The number of a row's file, and its position there."""
        firsts = [0, *accumulate(self.rows_by_file)]
        number = bisect_right(firsts, row) - 1
        return number, row - firsts[number]

    def describe_row(self, row: int, source: Source) -> str:
        number, position = self.locate(row)
        file = source.files[number]
        return f"{file.name}, line {line_of(file, position, source.settings)}"

    def items(self, place: Place) -> list[tuple[Place, int]]:
        """What `read_partition` takes: each partition's file and the number of its first row."""
        if self.is_selected:  # A partition numbers its own rows, from the file in its name.
            starts = [0, *accumulate(self.rows_by_file)]
            return [(place / name, starts[int(name.split("-")[0])]) for name in self.partitions]
        firsts = accumulate(self.partitions.values(), initial=0)
        return list(zip((place / name for name in self.partitions), firsts, strict=False))

    def frame(self, place: Place) -> "dd.DataFrame":
        """The rows as a Dask dataframe, numbered from 0 in the column ROW."""
        from shardfit.tables.frames import frame_of

        items = self.items(place)
        with items[0][0].open() as file:
            schema = pa.ipc.open_file(file).schema
        if not self.is_selected:
            schema = schema.append(pa.field(ROW, pa.int64()))
        return frame_of(read_partition, items, schema)


def unreadable_notes(counts: Mapping[str, int]) -> list[str]:
    return [
        f"{count:,} values of {column!r} could not be read, and count as missing."
        for column, count in counts.items()
        if count
    ]


def ingest(
    source: Source, place: Place, partition_bytes: int, cluster: "Cluster | None"
) -> Ingested:
    """Store the wanted columns, reading on the workers where that is possible and quicker."""
    groups = _groups(source.files, partition_bytes)
    on_this_machine = source.files[0].is_local
    # One file is one pass wherever it runs, and here that overlaps with the workers' start.
    if cluster is None or (
        on_this_machine and (len(groups) == 1 or not _workers_see(source.files[0], cluster))
    ):
        results = [_ingest_files(group, source, place, partition_bytes) for group in groups]
    else:
        results = cluster.map("ingest", _ingest_files, groups, source, place, partition_bytes)
    ingested = Ingested(is_selected=bool(source.selection))
    for result in results:
        ingested.extend(result)
    if source.selection and not ingested.rows:
        raise InputError(f"Nothing is left of {source.name} in {source.selection.describe()}.")
    return ingested


def in_pieces(tables: Iterable[pa.Table], piece_bytes: int) -> Iterator[pa.Table]:
    """The same rows in tables of about this size, none empty."""
    waiting: list[pa.Table] = []
    size = 0
    for table in tables:
        table_bytes = table.nbytes
        pieces = max(1, round(table_bytes / piece_bytes))
        rows = max(1, -(-len(table) // pieces))
        for start in range(0, len(table), rows):
            waiting.append(table.slice(start, rows))
            size += table_bytes // pieces
            if size >= 0.9 * piece_bytes:
                yield pa.concat_tables(waiting)
                waiting, size = [], 0
    if waiting:
        yield pa.concat_tables(waiting)


def _workers_see(file: SourceFile, cluster: "Cluster") -> bool:
    """Whether every worker has this very file at its path, as local ones and shared disks do."""
    addresses = [worker.address for worker in cluster.workers]
    theirs = cluster.client.run(_stamp, file.url, workers=addresses, on_error="return")
    return all(stamp == _stamp(file.url) for stamp in theirs.values())


def _stamp(url: str) -> tuple[int, int, int]:
    status = os.stat(Place.at(url).url)
    return status.st_ino, status.st_size, status.st_mtime_ns


def _groups(files: Sequence[SourceFile], partition_bytes: int) -> list[list[int]]:
    """Neighbouring small files share a task, so that they don't each become a partition."""
    groups: list[list[int]] = []
    size = partition_bytes
    for number, file in enumerate(files):
        if size >= partition_bytes:
            groups.append([])
            size = 0
        groups[-1].append(number)
        size += file.size
    return groups


def _ingest_files(numbers: list[int], source: Source, place: Place, size: int) -> Ingested:
    ingested = Ingested()

    def tables() -> Iterator[pa.Table]:
        files = for_each(SourceFile.fetched, [source.files[number] for number in numbers])
        for number, file in zip(numbers, files, strict=True):
            reader, rows = source.open(number, file), 0
            for table in reader:
                if not source.selection:
                    rows += len(table)
                    yield table
                else:
                    rows = table[ROW][-1].as_py() + 1
                    yield _renumbered(table, sum(ingested.rows_by_file))
            malformed = [(number, bad.line, bad.text, bad.reason) for bad in reader.bad_rows]
            ingested.extend(Ingested({}, [rows], 0, reader.unreadable, malformed))

    for index, table in enumerate(in_pieces(tables(), size)):
        stop_if_cancelled()
        name = f"{numbers[0]}-{index}.arrow"
        if table.num_columns and table.column(0).num_chunks > _MOST_CHUNKS:
            table = table.combine_chunks()
        (place / name).write_table(table)
        ingested.extend(Ingested({name: len(table)}, bytes=table.nbytes))
    return ingested


def _renumbered(table: pa.Table, first_row: int) -> pa.Table:
    return table.drop_columns(ROW).append_column(ROW, pa.array(table[ROW].to_numpy() + first_row))


def read_partition(item: tuple[Place, int]) -> pa.Table:
    file, first_row = item
    table = file.read_table()
    if ROW in table.column_names:
        return _renumbered(table, first_row)
    return table.append_column(ROW, pa.array(np.arange(first_row, first_row + len(table))))
