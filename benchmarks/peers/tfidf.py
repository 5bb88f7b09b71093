"""scikit-learn's TF-IDF features, shared by the ridge and the winners' nets."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks.listings import joined

Matrices = tuple[sparse.csr_matrix, sparse.csr_matrix]


class Field(NamedTuple):
    columns: list[str]
    vocabulary: int
    longest_ngram: int


def featurize(train: pd.DataFrame, valid: pd.DataFrame, fields: list[Field]) -> Matrices:
    """Vectorize each field in a process of its own, then append shipping and condition."""
    pairs = Parallel(n_jobs=len(fields))(
        delayed(_vectorize)(field, joined(train, *field.columns), joined(valid, *field.columns))
        for field in fields
    )
    pairs.append((_numbers(train), _numbers(valid)))
    x_train, x_valid = (sparse.hstack(blocks, format="csr") for blocks in zip(*pairs, strict=True))
    return x_train, x_valid


def _vectorize(field: Field, train: pd.Series, valid: pd.Series) -> Matrices:
    vectorizer = TfidfVectorizer(
        token_pattern=r"\w+",
        ngram_range=(1, field.longest_ngram),
        max_features=field.vocabulary,
        dtype=np.float32,
    )
    return vectorizer.fit_transform(train), vectorizer.transform(valid)


def _numbers(listings: pd.DataFrame) -> sparse.csr_matrix:
    numbers = np.column_stack([listings["shipping"], listings["item_condition_id"] - 1])
    return sparse.csr_matrix(numbers, dtype=np.float32)
