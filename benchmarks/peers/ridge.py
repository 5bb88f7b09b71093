"""TF-IDF and Ridge on scikit-learn: the best single model of a top-6% Mercari entry."""

from pathlib import Path

import numpy as np
from sklearn.linear_model import Ridge

from benchmarks.listings import read_listings, read_training
from benchmarks.peers.tfidf import Field, featurize

FIELDS = [
    Field(["name", "brand_name"], vocabulary=350_000, longest_ngram=2),
    Field(["item_description", "category_name"], vocabulary=350_000, longest_ngram=3),
]


def predict(train: Path, valid: Path) -> np.ndarray:
    listings, target = read_training(train)
    x_train, x_valid = featurize(listings, read_listings(valid), FIELDS)
    return Ridge(alpha=1.0).fit(x_train, target).predict(x_valid)
