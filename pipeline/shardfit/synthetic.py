"""Invented listings in Mercari's layout, for the demo, the tests and the benchmark.

Every seed draws from one hidden market, so one seed's rows can validate a model trained on
another's. Knowing that market exactly would score an RMSLE of about 0.3.
"""

import os
from collections.abc import Iterator
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardfit.errors import InputError

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

CHUNK_ROWS = 50_000
NOISE = 0.3
WORDS, BRANDS, CATEGORIES, DEPARTMENTS = 20_000, 4_000, 1_000, 10
NOUNS_PER_CATEGORY = 6
CONDITION_SHARES = [0.43, 0.25, 0.29, 0.025, 0.005]
# The marks that trip readers and tokenizers, each with the share of descriptions that hold it.
QUIRKS = {
    "was [rm]": 0.09,
    '12" wide,': 0.03,
    '"as is"': 0.02,
    "ok.\nAlso": 0.02,
    "ok.\u2028Also": 0.002,
    "✨🎁": 0.04,
    "Café piñata": 0.01,
}


def listings(rows: int, seed: int = 0, first_id: int = 0) -> pd.DataFrame:
    """Generate priced listings in memory; empty brands and categories are missing values."""
    frame: pd.DataFrame = pa.concat_tables(_chunks(rows, seed, first_id)).to_pandas()
    return frame


def write_listings(
    path: str | os.PathLike[str], rows: int, seed: int = 0, first_id: int = 0, priced: bool = True
) -> None:
    """Stream the rows of `listings` to a TSV; an unpriced file has `test_id` and no price."""
    with open(path, "wb") as file:
        for chunk in _chunks(rows, seed, first_id):
            if not priced:
                chunk = chunk.drop_columns("price").rename_columns({"train_id": "test_id"})
            if file.tell() == 0:
                file.write(("\t".join(chunk.column_names) + "\n").encode())
            file.write(_as_tsv(chunk))


class _Market:
    """The words, brands and categories on offer, and what each does to the log of a price."""

    def __init__(self) -> None:
        rng = np.random.default_rng(0)
        words = _invent_words(rng, WORDS, syllables=(1, 2, 2, 3))
        self.words = pa.array(sorted(words, key=lambda word: len(word) + rng.normal(0, 1.5)))
        # The commonest words are filler, as in real text.
        telling = (rng.random(WORDS) < 0.3) & (np.arange(WORDS) >= 30)
        self.word_effect = rng.normal(0, 0.17, WORDS) * telling

        self.brands = pa.array(w.title() for w in _invent_words(rng, BRANDS, syllables=(3, 4)))
        self.brand_effect = rng.normal(0, 0.22, BRANDS)
        self.luxury = rng.random(BRANDS) < 0.15
        self.brand_in_department = rng.normal(0, 0.17, (BRANDS, DEPARTMENTS))

        labels = [word.title() for word in _invent_words(rng, 2 * CATEGORIES, syllables=(3, 4))]
        self.department = _zipf(rng, CATEGORIES, DEPARTMENTS, head=3)
        aisle = DEPARTMENTS + 12 * self.department + rng.integers(12, size=CATEGORIES)
        depth = rng.choice([3, 4, 5], CATEGORIES, p=[0.94, 0.04, 0.02])
        shelves = [
            np.arange(CATEGORIES) + CATEGORIES,
            *rng.integers(CATEGORIES, size=(2, depth.size)),
        ]
        paths = zip(np.column_stack([self.department, aisle, *shelves]), depth, strict=True)
        self.categories = pa.array("/".join(labels[i] for i in path[:n]) for path, n in paths)
        self.category_effect = rng.normal(0, 0.2, CATEGORIES)
        self.category_effect += rng.normal(0, 0.2, CATEGORIES)[aisle]
        self.wear = rng.uniform(0, 0.2, CATEGORIES)
        self.nouns = rng.integers(100, 3_000, (CATEGORIES, NOUNS_PER_CATEGORY))
        self.noun_effect = rng.normal(0, 0.2, self.nouns.shape)

    def draw(self, rng: np.random.Generator, rows: int, first_id: int) -> pa.Table:
        def chance(share: float) -> Flags:
            return rng.random(rows) < share

        category = _zipf(rng, rows, CATEGORIES, head=12, decay=0.7)
        brand = _zipf(rng, rows, BRANDS, head=6, decay=0.5)
        noun = _zipf(rng, rows, NOUNS_PER_CATEGORY, head=2)
        condition = rng.choice(5, rows, p=CONDITION_SHARES) + 1
        pieces = np.where(chance(0.08), rng.choice([2, 3, 4, 5, 6, 10, 12, 20, 50], rows), 1)
        shipping, brand_listed, described = chance(0.45), chance(0.57), chance(0.944)
        brand_named = chance(0.3)
        sealed, replica = chance(0.12) & described, chance(0.08) & described

        title, title_effect = self._phrases(rng, rng.integers(1, 7, rows))
        lengths = np.clip(rng.lognormal(2.92, 1.05, rows), 1, 190).astype(np.int64)
        body, body_effect = self._phrases(rng, lengths)

        branded = brand_listed | brand_named
        luxury = branded & self.luxury[brand]
        brand_effect = self.brand_effect[brand]
        brand_effect += self.brand_in_department[brand, self.department[category]]
        log_price = (
            3.0
            + self.category_effect[category]
            + self.noun_effect[category, noun]
            + branded * brand_effect
            + np.where(replica, -0.15, 0.7 * luxury)
            + title_effect * (1 + luxury)
            + described * 0.5 * np.tanh(2 * body_effect)
            - self.wear[category] * (condition - 1)
            + sealed * np.where(condition == 1, 0.4, -0.1)
            + 0.25 * np.log(pieces)
            - 0.3 * shipping * ~luxury
            + rng.normal(0, NOISE, rows)
        )

        brands = self.brands.take(brand)
        name = _sentence(
            _only(brand_named, brands),
            pc.ascii_capitalize(title),
            self.words.take(self.nouns[category, noun]),
            _only(pieces > 1, _sentence(pa.array(pieces).cast(pa.string()), "pcs")),
        )
        description = _sentence(
            _only(sealed, "Sealed!"),
            pc.ascii_capitalize(body),
            *(_only(chance(share), quirk) for quirk, share in QUIRKS.items()),
            _only(replica, "(replica)"),
        )
        return pa.table(
            {
                "train_id": np.arange(first_id, first_id + rows),
                "name": name,
                "item_condition_id": condition,
                "category_name": _only(chance(0.996), self.categories.take(category)),
                "brand_name": _only(brand_listed, brands),
                "price": np.expm1(log_price).round().clip(3, 2_000) * chance(0.9994),
                "shipping": shipping.astype(np.int64),
                "item_description": pc.if_else(described, description, "No description yet"),
            }
        )

    def _phrases(self, rng: np.random.Generator, lengths: Integers) -> tuple[pa.Array, Floats]:
        """Draw a run of words for each length, and sum the words' effects on the price."""
        offsets = np.concatenate([[0], lengths.cumsum()])
        ranks = _zipf(rng, offsets[-1], WORDS**2, head=10, decay=0.4)
        # Ranks past the dictionary are spelled as compounds, so new words never stop appearing.
        rare = ranks >= WORDS
        halves = map(self.words.take, np.divmod(ranks[rare], WORDS))
        spellings = pa.concat_arrays([self.words, _concat(*halves)])
        words = spellings.take(np.where(rare, WORDS + rare.cumsum() - 1, ranks))
        effects = np.add.reduceat(self.word_effect[np.where(rare, 0, ranks)], offsets[:-1])
        return pc.binary_join(pa.ListArray.from_arrays(offsets, words), " "), effects


_market = cache(_Market)


def _chunks(rows: int, seed: int, first_id: int) -> Iterator[pa.Table]:
    if rows < 0:
        raise InputError(f"Cannot generate {rows} listings: the number of rows must be 0 or more.")
    rng = np.random.default_rng([seed, 1])  # apart from the market's stream, even for seed 0
    for start in range(0, max(rows, 1), CHUNK_ROWS):
        yield _market().draw(rng, min(CHUNK_ROWS, rows - start), first_id + start)


def _zipf(
    rng: np.random.Generator, count: int, limit: int, head: float, decay: float = 0.3
) -> Integers:
    """Draw ranks below `limit`, with odds of (head + rank) ** -(1 + decay)."""
    beyond_limit = (1 + limit / head) ** -decay
    ranks = head * (rng.uniform(beyond_limit, 1, count) ** (-1 / decay) - 1)
    return np.minimum(ranks.astype(np.int64), limit - 1)


def _invent_words(rng: np.random.Generator, count: int, syllables: tuple[int, ...]) -> list[str]:
    sounds = ["".join(pair) for pair in product("bdfghjklmnprstvwz", "aeiou")]
    endings = ["", "", "l", "n", "r", "s", "t"]
    tries = 3 * count
    draws = zip(
        rng.choice(sounds, (tries, max(syllables))).tolist(),
        rng.choice(syllables, tries).tolist(),
        rng.choice(endings, tries).tolist(),
        strict=True,
    )
    return list(dict.fromkeys("".join(parts[:n]) + end for parts, n, end in draws))[:count]


def _only(where: Flags, text: pa.Array | str) -> pa.Array:
    return pc.if_else(where, text, None)


def _concat(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def _sentence(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, " ", null_handling="skip")


def _as_tsv(table: pa.Table) -> pa.Buffer:
    """Format rows, quoting only where needed as Mercari does; Arrow's writer quotes all text."""
    fields = []
    for column in table.columns:
        text = column.combine_chunks().cast(pa.string()).fill_null("")
        if pa.types.is_floating(column.type):
            text = _concat(text, ".0")  # prices are whole
        elif pa.types.is_string(column.type):
            quoted = _concat('"', pc.replace_substring(text, '"', '""'), '"')
            text = pc.if_else(pc.match_substring_regex(text, '["\n]'), quoted, text)
        fields.append(text)
    lines = _concat(pc.binary_join_element_wise(*fields, "\t"), "\n")
    return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")[0].as_buffer()
