"""The text kernels against slow, obvious versions.

Hashes are compared by what they tell apart: equal terms must hash alike, and unequal ones not.
"""

import re
import unicodedata
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from shardfit.features import text
from shardfit.features.alphabet import fold

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=80)
characters = st.sampled_from("aAb12 .'ßЯя½¼ﬃ中🎁\u0301\0") | st.characters(codec="utf-8")
columns = st.lists(st.text(characters, max_size=40), max_size=8)
sizes = st.tuples(st.integers(1, 8), st.integers(1, 8)).map(sorted)


def column(cells):
    """A slice, so that its offsets don't start at 0."""
    return pa.array(["Ω before", *cells, "after"], pa.large_string()).slice(1, len(cells))


def slow_words(cell):
    return re.findall(r"[0-9]+|[^0-9 ]+", "".join(map(fold, cell)))


def slow_ngrams(items, shortest, longest):
    lengths = range(shortest, longest + 1)
    return [tuple(items[at : at + n]) for n in lengths for at in range(len(items) - n + 1)]


def rows_of(terms):
    return [
        terms.hashes[a:b].tolist() for a, b in zip(terms.starts, terms.starts[1:], strict=False)
    ]


def assert_stand_for(terms, expected):
    rows = rows_of(terms)
    assert list(map(len, rows)) == list(map(len, expected))
    pairs = {pair for both in zip(rows, expected, strict=True) for pair in zip(*both, strict=True)}
    assert len(pairs) == len({hash_ for hash_, _ in pairs}) == len({term for _, term in pairs})


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        ("Nike AIR-max,\u2028new!", "nike air max new"),
        ("ПЛАТЬЕ Ёлка", "платье елка"),
        ("Café Cafe\u0301 PIÑATA", "cafe cafe pinata"),
        ("Straße ΟΔΌΣ", "strasse οδοσ"),
        ("64GB iPhone7", "64 gb iphone 7"),
        ("men's men’s", "mens mens"),
        ("new🎁✨\ufe0fgift", "new 🎁 ✨ gift"),
        ("新品です", "新 品 て す"),
        ("ＦＵＬＬ ﬁt 𝐁𝐨𝐥𝐝 soft\xadware", "full fit bold software"),
    ],
)
def test_spellings_that_are_the_same_words(written, plain):
    assert slow_words(written) == plain.split()
    assert_stand_for(text.words(column([written, plain])), [plain.split()] * 2)


@seeded
@given(columns, st.none() | st.integers(1, 4))
@example([], None)
@example(["", ""], None)
def test_words(cells, letters):
    expected = [[word[:letters] for word in slow_words(cell)] for cell in cells]
    assert_stand_for(text.words(column(cells), letters), expected)


@seeded
@given(columns, sizes)
@example([], [1, 8])
@example(["xð sæ zô"], [1, 3])  # each second letter's code is twice the first's
@example(["", "a1a1a1a1", "¼¼¼¼"], [1, 8])
def test_character_ngrams(cells, sizes):
    spaced = [f" {' '.join(words)} " if words else "" for words in map(slow_words, cells)]
    expected = [slow_ngrams(letters, *sizes) for letters in spaced]
    assert_stand_for(text.character_ngrams(column(cells), *sizes), expected)


@seeded
@given(columns, sizes)
@example([], [2, 3])
@example(["a", "", "a b"], [2, 8])
def test_word_ngrams_run_across_columns_and_never_across_rows(cells, sizes):
    both = text.words(column(cells)).followed_by(text.words(column(cells[::-1])))
    words = [slow_words(f"{a} {b}") for a, b in zip(cells, cells[::-1], strict=True)]
    assert_stand_for(both.ngrams(*sizes), [slow_ngrams(row, *sizes) for row in words])


@seeded
@given(columns)
def test_crosses(cells):
    crossed = text.words(column(cells)).crossed_with(text.words(column(cells[::-1])))
    rows = zip(map(slow_words, cells), map(slow_words, cells[::-1]), strict=True)
    assert_stand_for(crossed, [[(a, b) for a in left for b in right] for left, right in rows])


@seeded
@given(columns, st.sampled_from([3, 10, 24, 30]))
def test_distinct_counts_each_rows_buckets(cells, bits):
    terms = text.character_ngrams(column(cells), 1, 2)
    distinct, counts = terms.distinct(bits)
    expected = [Counter(hash_ >> 32 - bits for hash_ in row) for row in rows_of(terms)]
    assert rows_of(distinct) == [list(row) for row in expected]
    assert counts.tolist() == [count for row in expected for count in row.values()]


def test_no_character_outgrows_the_kernels_buffers():
    """They have no bounds checks, and allow a byte two letters or breaks, and one word."""
    # A character of four bytes has room for the three letters and three breaks of any entry.
    for character in map(chr, range(0x10000)):
        if unicodedata.category(character) != "Cs":
            size = len(character.encode())
            words = slow_words(character)
            assert len(fold(character)) <= 3
            assert len(words) <= size
            assert sum(1 + len(word) for word in words) <= 2 * size, character


@pytest.mark.parametrize("piece", ["a1", "¼", "a", "中", " "])
def test_a_huge_cell_of_the_densest_text(piece):
    cell = piece * 40_000
    cells, words = column(["x", cell, ""]), slow_words(cell)

    assert np.diff(text.words(cells).starts).tolist() == [1, len(words), 0]
    letters = len(" ".join(words)) + 2 if words else 0
    terms = text.character_ngrams(cells, 1, 2)
    assert np.diff(terms.starts).tolist() == [5, max(2 * letters - 1, 0), 0]
    assert terms.distinct(24)[1].sum(dtype=np.float64) == len(terms.hashes)
