"""Views whose columns are hashed terms: TF-IDF of words or characters, and one-hot categories."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import AfterValidator, Field

from shardfit.features import text
from shardfit.features.feature import Feature, Rows, View
from shardfit.features.sparse import Sparse
from shardfit.features.terms import Terms
from shardfit.features.vocabulary import Vocabulary, commonest, merge_tallies, tally
from shardfit.jit import Floats, Hashes
from shardfit.settings import OneOrMore, Role
from shardfit.storage.place import Arrays
from shardfit.tables.values import as_text

_BYTES_PER_COLUMN = 50  # about as much text as brings a new term that recurs


def _check_range(sizes: tuple[int, int]) -> tuple[int, int]:
    if not 1 <= sizes[0] <= sizes[1] <= 8:
        raise ValueError(f"Give [shortest, longest], from 1 to 8, not {list(sizes)}.")
    return sizes


NgramRange = Annotated[tuple[int, int], AfterValidator(_check_range)]


def inverse_frequencies(state: Arrays) -> Floats:
    """Each column's smoothed inverse document frequency."""
    return np.asarray(np.log((1.0 + state["rows"]) / (1.0 + state["counts"])) + 1, np.float32)


class Hashed(Feature):
    """Keeps the `max_columns` commonest of the terms that at least `min_rows` rows hold."""

    min_rows: int = Field(2, ge=1)
    max_columns: int = Field(200_000, ge=1)
    hash_bits: int = Field(24, ge=10, le=30)

    @abstractmethod
    def buckets(self, rows: Rows) -> Hashes:
        """Every row's distinct terms, cut to `hash_bits`."""

    def summarise(self, rows: Rows) -> Arrays:
        return {"tally": tally(self.buckets(rows)), "rows": np.array(len(rows.table))}

    def merge(self, summaries: Sequence[Arrays]) -> Arrays:
        return {
            "tally": merge_tallies([summary["tally"] for summary in summaries]),
            "rows": np.sum([summary["rows"] for summary in summaries]),
        }

    def finish(self, summary: Arrays) -> Arrays:
        buckets, counts = commonest(summary["tally"], self.min_rows, self.max_columns)
        return {"buckets": buckets, "counts": counts, "rows": summary["rows"]}

    def most_columns(self, data_bytes: int) -> int:
        return min(self.max_columns, data_bytes // _BYTES_PER_COLUMN)


class TfIdf(Hashed):
    """Term counts times smoothed inverse document frequency, in rows of length 1."""

    sublinear: bool = True

    @abstractmethod
    def terms(self, rows: Rows) -> Terms: ...

    def buckets(self, rows: Rows) -> Hashes:
        return self.terms(rows).distinct(self.hash_bits)[0].hashes

    def load(self, state: Arrays) -> View:
        vocabulary = Vocabulary(state["buckets"], self.hash_bits)
        idf = inverse_frequencies(state)

        def view(rows: Rows) -> Sparse:
            distinct, counts = self.terms(rows).distinct(self.hash_bits)
            return vocabulary.unit_rows(distinct, counts, idf, self.sublinear)

        return view


class Words(TfIdf):
    """Word n-grams of some columns, counted apart for each category in `within` if it is given."""

    kind: Literal["words"]
    columns: OneOrMore[str]
    ngrams: NgramRange = (1, 1)
    first: int | None = Field(None, ge=1, lt=2**31)
    letters: int | None = Field(None, ge=1, lt=2**31)
    within: OneOrMore[str] | None = None

    @property
    def reads(self) -> Mapping[str, Role]:
        return dict.fromkeys([*self.columns, *(self.within or ())], "text")

    def terms(self, rows: Rows) -> Terms:
        words = rows.words(self.columns, self.letters)
        grams = (words.first(self.first) if self.first else words).ngrams(*self.ngrams)
        return rows.category(self.within).crossed_with(grams) if self.within else grams


class Characters(TfIdf):
    """Character n-grams of a column, which see through misspellings and word endings."""

    kind: Literal["characters"]
    column: str
    ngrams: NgramRange = (4, 4)

    @property
    def reads(self) -> Mapping[str, Role]:
        return {self.column: "text"}

    def terms(self, rows: Rows) -> Terms:
        return text.character_ngrams(as_text(rows.table[self.column]), *self.ngrams)


class Categories(Hashed):
    """One-hot categories, where a list of columns stands for their cross.

    A row has exactly one entry for each: its rare and unseen values share a column.
    """

    kind: Literal["categories"]
    columns: OneOrMore[OneOrMore[str]]

    @property
    def reads(self) -> Mapping[str, Role]:
        return {name: "text" for cross in self.columns for name in cross}

    def buckets(self, rows: Rows) -> Hashes:
        return rows.categories(self.columns).ravel() >> np.uint32(32 - self.hash_bits)

    def load(self, state: Arrays) -> View:
        vocabulary, slots = Vocabulary(state["buckets"], self.hash_bits), len(self.columns)
        pooled = vocabulary.width + np.arange(slots, dtype=np.int32)

        def view(rows: Rows) -> Sparse:
            found = vocabulary.columns(self.buckets(rows)).reshape(-1, slots)
            columns = np.where(found < 0, pooled, found).ravel()
            starts = np.arange(0, len(columns) + 1, slots)
            ones = np.ones(len(columns), np.float32)
            return Sparse(starts, columns, ones, vocabulary.width + slots)

        return view
