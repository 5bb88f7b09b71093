"""The text behind a view's columns, recovered from rows that hold them.

Terms are stored only as hashes. Each row's possible terms are spelled out and put through the
feature itself, and a name is given only where the hash is the column's own.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shardfit.features.alphabet import fold
from shardfit.features.bags import Bag
from shardfit.features.feature import Feature, Rows
from shardfit.features.hashed import Categories, Characters, Words
from shardfit.features.numbers import Numbers
from shardfit.report.wording import short, value_name
from shardfit.storage.place import Arrays
from shardfit.tables.values import TEXT, as_array, as_category, as_text

_MOST_LETTERS = 4_000
_WORD = re.compile(r"[0-9]+|[^0-9 ]+")


class _Folds(dict[int, str]):
    """A table for `str.translate` that fills itself."""

    def __missing__(self, code: int) -> str:
        return self.setdefault(code, fold(chr(code)))


_FOLDS = _Folds()


class Sighting(NamedTuple):
    """A column of a view, a row that holds it, and its place among that row's entries."""

    column: int
    row: int
    entry: int


def spell_words(text: str) -> list[str]:
    """The words at the start of a text, as the features see them."""
    return _WORD.findall(text[:_MOST_LETTERS].translate(_FOLDS))


def name_columns(
    feature: Feature, state: Arrays, table: pa.Table, sightings: Sequence[Sighting]
) -> dict[int, str]:
    """A name by column. One whose text can't be found is left out."""
    wanted = [each.column for each in sightings]
    rows = table.select(list(feature.reads)).take(np.array([s.row for s in sightings], np.int64))
    if isinstance(feature, Words | Characters):
        spelled = _phrases(feature, rows) if isinstance(feature, Words) else _runs(feature, rows)
        by_bucket = {hashed >> 32 - feature.hash_bits: text for hashed, text in spelled}
        buckets = zip(wanted, state["buckets"][wanted].tolist(), strict=True)
        return {column: by_bucket[bucket] for column, bucket in buckets if bucket in by_bucket}
    if isinstance(feature, Categories):
        names = {}
        for at, (column, _, entry) in enumerate(sightings):
            cross = feature.columns[entry]
            rare = f"{' and '.join(map(short, cross))}: any rare value"
            names[column] = _values(rows, at, cross) if column < len(state["buckets"]) else rare
        return names
    if isinstance(feature, Bag):
        items = _items(feature, state, rows)
        return {column: items[column] for column in wanted if column in items}
    if isinstance(feature, Numbers):
        terms = feature.terms
        return {column: short(" × ".join(terms[column])) for column in wanted}
    return {column: f"component {column + 1}" for column in wanted}


def _values(rows: pa.Table, row: int, columns: Sequence[str]) -> str:
    values = (as_category(rows[name].slice(row, 1))[0].as_py() for name in columns)
    return ", ".join(f"{short(n)} = {value_name(v)}" for n, v in zip(columns, values, strict=True))


def _phrases(feature: Words, rows: pa.Table) -> Iterator[tuple[int, str]]:
    texts = zip(*(as_text(rows[name]).to_pylist() for name in feature.columns), strict=True)
    phrases: list[list[str]] = []
    owners: list[int] = []
    for row, cells in enumerate(texts):
        words = [word for cell in cells for word in spell_words(cell)][: feature.first]
        for size in range(feature.ngrams[0], feature.ngrams[1] + 1):
            phrases += [words[at : at + size] for at in range(len(words) - size + 1)]
        owners += [row] * (len(phrases) - len(owners))
    if not phrases:
        return
    within = feature.within or ()
    # Under a name of their own, since a column may be both the text and the category.
    own = "_".join(["", *within, "phrase"])
    table = pa.table(
        {name: rows[name].take(owners) for name in within}
        | {own: pa.array(map(" ".join, phrases), TEXT)}
    )
    starts, hashes = feature.model_copy(update={"columns": (own,)}).terms(Rows(table))
    places = [
        f" (where {_values(rows, row, within)})" if within else "" for row in range(len(rows))
    ]
    # A row's longest n-gram comes last, and here that is the whole phrase.
    for words, row, hashed in zip(phrases, owners, hashes[starts[1:] - 1].tolist(), strict=True):
        if kept := feature.letters:
            words = [word[:kept] + "…" * (len(word) >= kept) for word in words]
        yield hashed, short(" ".join(words)) + places[row]


def _runs(feature: Characters, rows: pa.Table) -> Iterator[tuple[int, str]]:
    shortest, longest = feature.ngrams
    for cell in as_text(rows[feature.column]).to_pylist():
        text = f" {' '.join(spell_words(cell))} "
        hashes = feature.terms(Rows(pa.table({feature.column: pa.array([text], TEXT)}))).hashes
        runs = [
            text[at : at + size].replace(" ", "␣")
            for size in range(shortest, longest + 1)
            for at in range(len(text) - size + 1)
        ]
        if len(runs) == len(hashes):
            yield from zip(hashes.tolist(), runs, strict=True)


def _items(feature: Bag, state: Arrays, rows: pa.Table) -> dict[int, str]:
    """By column, from bags of one item each."""
    entries = as_array(rows[feature.column]).flatten()
    alone = pa.LargeListArray.from_arrays(np.arange(len(entries) + 1), entries)
    view = feature.load(state)(Rows(pa.table({feature.column: alone})))
    items = as_text(entries.field("item")).filter(np.diff(view.starts) > 0).to_pylist()
    return dict(zip(view.columns.tolist(), map(value_name, items), strict=True))
