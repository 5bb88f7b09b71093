"""What a Dask user writes today: dd.read_csv, HashingVectorizer and Incremental(SGDRegressor).

The settings were chosen on rows held out of the real training sample.
"""

from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask_ml.feature_extraction.text import HashingVectorizer
from dask_ml.wrappers import Incremental
from distributed import Client
from joblib import cpu_count
from scipy import sparse
from sklearn.linear_model import SGDRegressor

from benchmarks.listings import CSV_OPTIONS, joined

PARTITION_BYTES = 16_000_000
BUCKETS = 2**20
PASSES = 4
SGD = {"penalty": None, "learning_rate": "constant", "eta0": 0.2, "average": True}


def predict(train: Path, valid: Path) -> np.ndarray:
    # Tokenizing holds the GIL, so processes and not threads.
    with Client(
        n_workers=cpu_count(),
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    ):
        listings = _read(train).query("price > 0").persist()
        x = _featurize(listings).persist()
        target = da.log1p(listings["price"].to_dask_array())
        mean = target.mean().compute()
        centred = (target - mean).persist()
        model = Incremental(SGDRegressor(**SGD, random_state=0), random_state=0)
        for _ in range(PASSES):
            model.partial_fit(x, centred)
        return model.predict(_featurize(_read(valid))).compute() + mean


def _read(path: Path) -> dd.DataFrame:
    # A block may not end inside a quoted line break, so the file is read whole and then split.
    partitions = max(cpu_count(), path.stat().st_size // PARTITION_BYTES)
    whole = dd.read_csv(path, blocksize=None, **CSV_OPTIONS)
    return whole.repartition(npartitions=partitions).persist()


def _featurize(listings: dd.DataFrame) -> da.Array:
    words = HashingVectorizer(
        n_features=BUCKETS, token_pattern=r"\w+", ngram_range=(1, 2), binary=True
    )
    tags = HashingVectorizer(n_features=BUCKETS, token_pattern=r"[^\t]+", binary=True)
    fields = [
        (words, joined(listings, "name", "brand_name")),
        (words, listings["item_description"]),
        (tags, listings.map_partitions(_tags, meta=(None, object))),
    ]
    # Given a Series of strings, dask-ml tries the vectorizer on a made-up missing value and fails.
    blocks = [hasher.transform(text.astype(object).to_dask_array()) for hasher, text in fields]
    return da.map_blocks(
        lambda *parts: sparse.hstack(parts, format="csr"),
        *blocks,
        chunks=(blocks[0].chunks[0], (len(blocks) * BUCKETS,)),
        meta=sparse.csr_matrix((0, 0)),
    )


def _tags(listings: pd.DataFrame) -> pd.Series:
    """Spell the categories and a few crosses of them as tab-separated tokens."""
    category, brand = listings["category_name"], listings["brand_name"]
    shipping, condition = (listings[c].astype(str) for c in ("shipping", "item_condition_id"))
    return (
        category.str.replace("/", "\t")
        + ("\tbrand=" + brand + "\tshipping=" + shipping + "\tcondition=" + condition)
        + ("\t" + category + "&" + brand)
        + ("\t" + category + "&shipping=" + shipping)
        + ("\t" + category + "&condition=" + condition)
    )
