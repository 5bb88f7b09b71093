"""A bounded, seeded sample from all over a table, with every cell as text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pyarrow as pa

from shardfit.tables.columns import Columns, ReadSettings
from shardfit.tables.conversion import TableReader
from shardfit.tables.header import name_key
from shardfit.tables.limits import MEGABYTE
from shardfit.tables.reading import open_raw
from shardfit.tables.selection import Selection
from shardfit.tables.sources import SourceFile, for_each
from shardfit.tables.values import BLANK, TEXT, Cells, as_text

Item = TypeVar("Item")

SAMPLE_ROWS = 20_000
_MOST_FILES = 32
_MOST_CELLS = 1_000_000
_MOST_BYTES_KEPT = 32 * MEGABYTE
_MOST_BYTES_READ = 128 * MEGABYTE
_BYTES_PER_OBJECT = 200  # cells that arrive as Python objects are slow to read


@dataclass(frozen=True)
class Sample:
    """`rows` estimates those of the whole table. It is exact if all of them were read.

    `share` is the sample's share of the rows that were read.
    """

    table: pa.Table
    rows: int
    share: float = 1.0


def sample_files(
    files: Sequence[SourceFile], settings: ReadSettings, selection: Selection | None = None
) -> Sample:
    """Draws on files from first to last, on all of Parquet, and on the start of a long text file.

    A `selection`'s conditions apply, while its share only scales the estimate of the rows.
    """
    selection = selection or Selection()
    chosen = spread([file for file in files if selection.may_be_in(file)], _MOST_FILES)
    spelling: dict[str, str] = {}
    tables, rows, read = [], 0.0, 0
    for file in for_each(SourceFile.fetched, chosen):
        table, seen, part = _sample_file(file, settings, Selection(selection.where), len(chosen))
        names = [spelling.setdefault(name_key(name), name) for name in table.column_names]
        tables.append(table.rename_columns(names))
        rows, read = rows + seen / part, read + seen
    if not tables:
        return Sample(pa.table({}), 0)
    joined = pa.concat_tables(tables, promote_options="default")
    rows *= sum(f.size for f in files if selection.may_be_in(f)) / sum(f.size for f in chosen)
    filled = {name: joined[name].fill_null(BLANK) for name in joined.column_names}
    share = len(joined) / read if read else 1.0
    return Sample(pa.table(filled), round(rows * (selection.share or 1)), share)


def spread(items: Sequence[Item], most: int) -> list[Item]:
    """At most so many items, evenly spaced from the first to the last."""
    places = np.linspace(0, len(items) - 1, min(most, len(items)))
    return [items[round(place)] for place in places]


def _sample_file(
    file: SourceFile, settings: ReadSettings, selection: Selection, files: int
) -> tuple[pa.Table, int, float]:
    """The sample, the rows that it was drawn from, and their share of the file."""
    raw = open_raw(file, settings, most_bytes=_MOST_BYTES_READ / files)
    header = raw.header()
    named = {name_key(name): name.strip() for name in reversed(raw.names) if name.strip()}
    positions = dict(sorted(((n, header.position(n)) for n in named.values()), key=lambda p: p[1]))
    raw.skip_unless(selection.conditions)
    share_read = raw.thin_to(_MOST_BYTES_READ // files)
    reader = TableReader(raw, Columns(), settings, may_lack=True, selection=selection)
    wanted = max(1, min(SAMPLE_ROWS, _MOST_CELLS // max(1, len(positions))) // files)

    # Each row draws a lot, and those with the lowest lots so far are kept.
    generator, bar = np.random.default_rng([0, file.size]), 1.0
    kept, lots = pa.table(dict.fromkeys(positions, pa.array([], TEXT))), np.empty(0)
    rows = size = 0
    for batch in raw.batches(list(positions.values()), lambda row: None):
        drawn = np.where(reader.chosen(batch, rows), generator.random(batch.rows), np.inf)
        rows += int(np.isfinite(drawn).sum())
        taken = np.sort(np.argsort(drawn)[: min(wanted, (drawn < bar).sum())])
        chosen = pa.array(taken)
        part = {name: as_text(_take(batch.cells[at], chosen)) for name, at in positions.items()}
        kept, lots = pa.concat_tables([kept, pa.table(part)]), np.append(lots, drawn[taken])
        room = min(wanted, len(kept) * _MOST_BYTES_KEPT // files // (kept.nbytes + 1) + 1)
        if len(kept) > room:
            lowest = np.sort(np.argsort(lots)[:room])
            kept, lots, bar = kept.take(lowest), lots[lowest], lots[lowest].max()
        size += sum(map(_size, batch.cells.values()))
        if share_read is None and size > _MOST_BYTES_READ / files:
            return kept, rows, min(1, size / file.size)
    return kept, rows, share_read or 1


def _take(cells: Cells, rows: pa.Array) -> Cells:
    return [cells[row] for row in rows.to_pylist()] if isinstance(cells, list) else cells.take(rows)


def _size(cells: Cells) -> int:
    return _BYTES_PER_OBJECT * len(cells) if isinstance(cells, list) else int(cells.nbytes)
