"""Generated tables of awkward shapes, and the ways in which they are saved. The target is `y`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.ads import ad_chunks
from shardfit import synthetic

WORDS = 50_000
ROWS_IN_A_FILE = 100


def listings(rows: int, seed: int) -> pd.DataFrame:
    frame = synthetic.listings(rows, seed).rename(columns={"train_id": "id"})
    return frame.assign(y=np.log(frame.pop("price").clip(3) / 20).round(4))


def cyrillic(rows: int, seed: int) -> pd.DataFrame:
    columns = ["title", "description", "city", "category_name", "price", "deal_probability"]
    frame = pa.concat_tables(ad_chunks(rows, seed)).select(columns).to_pandas()
    return frame.assign(price=np.log1p(frame.price), y=frame.pop("deal_probability") - 0.5)


def documents(rows: int, seed: int) -> pd.DataFrame:
    """2,000 words each. The target is how much of a document is on one subject."""
    random = np.random.default_rng(seed)
    share = random.random(rows)
    words = _skewed(random, WORDS, (rows, 2_000))
    words += 500 * (random.random(words.shape) < share[:, None] / 20)
    return pd.DataFrame({"body": _spelled(words), "y": share - random.normal(0.5, 0.1, rows)})


def topics(rows: int, seed: int, classes: int = 200) -> pd.DataFrame:
    """30 words each, of which a few belong to the class."""
    random = np.random.default_rng(seed)
    topic = random.integers(classes, size=rows)
    words = _skewed(random, WORDS, (rows, 30))
    own = 1_000 + 20 * topic[:, None] + _skewed(random, 60, words.shape)
    words = np.where(random.random(words.shape) < 0.12, own, words)
    return pd.DataFrame({"body": _spelled(words), "y": np.char.add("topic ", topic.astype(str))})


def few_topics(rows: int, seed: int) -> pd.DataFrame:
    return topics(rows, seed, classes=5)


def wide(rows: int, seed: int, columns: int = 500) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, columns)).round(3)
    y = x @ (1 / np.arange(1, columns + 1)) + x[:, 1] * (x[:, 2] > 0) + random.normal(size=rows)
    return pd.DataFrame(x).add_prefix("x").assign(y=y.round(4))


def narrow(rows: int, seed: int) -> pd.DataFrame:
    return wide(rows, seed, columns=10)


def sellers(rows: int, seed: int) -> pd.DataFrame:
    """Some 3,000,000 rows have a million distinct sellers."""
    random = np.random.default_rng(seed)
    seller, city = random.integers(1_060_000, size=rows), _skewed(random, 2_000, rows)
    size = random.normal(size=rows).round(2)
    y = np.sin(seller) + np.cos(city) + size / 2 + random.normal(0, 0.5, rows)
    names = {"seller": _word(seller), "city": _word(city)}
    return pa.table(names | {"size": size, "y": y.round(3)}).to_pandas()


def save(frame: pd.DataFrame, path: Path) -> None:
    """As its name says. A name without a suffix is a folder of small files."""
    if path.name == "hive":
        frame.to_parquet(path, partition_cols=["shipping", "item_condition_id"])
    elif path.suffix == ".parquet":
        frame.to_parquet(path)
    elif path.suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True)
    elif path.suffix == ".xlsx":
        frame.to_excel(path, index=False)
    elif path.suffix:
        frame.to_csv(path, sep="\t" if path.suffix == ".tsv" else ",", index=False)
    else:
        path.mkdir()
        for number, part in frame.groupby(frame.index % -(-len(frame) // ROWS_IN_A_FILE)):
            part.to_csv(path / f"{number}.csv", index=False)


def _skewed(random: np.random.Generator, choices: int, shape: int | tuple[int, int]) -> np.ndarray:
    return ((choices + 1) ** random.random(shape)).astype(np.int32) - 1


def _word(numbers: np.ndarray) -> pa.Array:
    """Five letters for each number."""
    letters = (numbers[:, None] // 26 ** np.arange(5) % 26 + ord("a")).astype(np.uint8)
    return pa.array(letters.view("S5").ravel()).cast(pa.string())


def _spelled(words: np.ndarray) -> pd.Series:
    starts = np.arange(0, words.size + 1, words.shape[1], dtype=np.int32)
    spellings = _word(np.arange(words.max() + 1)).take(words.ravel())
    return pc.binary_join(pa.ListArray.from_arrays(starts, spellings), " ").to_pandas()
