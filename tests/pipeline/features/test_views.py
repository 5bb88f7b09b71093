"""Fitted views. Hashed columns have no names, so views are compared by their rows' products."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pydantic import TypeAdapter
from sklearn.feature_extraction.text import TfidfVectorizer

from shardfit.features.feature import Rows
from shardfit.features.featurizer import Featurizer
from shardfit.features.registry import AnyFeature
from shardfit.features.sparse import side_by_side

FEATURE = TypeAdapter(AnyFeature)


def fit(settings, **columns):
    """Fit on two partitions, and return the view as a function from columns to a dense matrix."""
    feature, table = FEATURE.validate_python(settings), pa.table(columns)
    parts = [feature.summarise(Rows(part)) for part in (table.slice(0, 2), table.slice(2))]
    view = feature.load(feature.finish(feature.merge(parts)))
    return lambda **columns: side_by_side([view(Rows(pa.table(columns)))]).toarray()


def sentences(random, rows):
    words = [first + second for first in "bcdfgh" for second in ("a", "el", "ion", "us", "ort")]
    odds = 1 / np.arange(1, len(words) + 1) ** 1.5
    lengths = random.integers(1, 12, rows)
    return [" ".join(random.choice(words, length, p=odds / odds.sum())) for length in lengths]


def test_tf_idf_on_a_cluster_is_scikit_learns_of_the_training_rows(train, held_out):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"id": range(900), "text": sentences(random, 900), "y": random.random(900)})
    words = {"kind": "words", "columns": "text"}
    features = {
        "plain": words | {"sublinear": False, "min_rows": 1},
        "pairs": words | {"ngrams": [1, 2], "min_rows": 3},
        "letters": {"kind": "characters", "column": "text", "ngrams": [2, 4]},
    }
    references = {
        "plain": TfidfVectorizer(),
        "pairs": TfidfVectorizer(ngram_range=(1, 2), min_df=3, sublinear_tf=True),
        "letters": TfidfVectorizer(
            analyzer="char", ngram_range=(2, 4), min_df=2, sublinear_tf=True
        ),
    }
    recipe = {
        "target": "y",
        "id": "id",
        "validation": {"holdout": 0.3},
        "sizes": {"partition_bytes": "8kB", "block_rows": 100},
        "features": features,
        "models": {"ridge": {"kind": "ridge", "inputs": list(features)}},
    }
    run = train(rows, recipe)
    training, new = rows["text"].drop(held_out(run)["row"]), sentences(random, 200)
    featurizer = Featurizer(run.manifest.design.recipe.used_features, run.place / "model")

    for name, view in featurizer(pa.table({"text": new})).items():
        reference = references[name].fit(f" {cell} " for cell in training)
        ours, theirs = side_by_side([view]), reference.transform(f" {cell} " for cell in new)
        assert ours.shape == theirs.shape, name
        assert_allclose((ours @ ours.T).toarray(), (theirs @ theirs.T).toarray(), atol=1e-5)


def test_max_columns_keeps_the_commonest_words():
    view = fit(
        {"kind": "words", "columns": "a", "max_columns": 2}, a=["x y z", "x y z", "x y", "x"]
    )
    assert_allclose(view(a=["x", "y", "z", "new", ""]), np.eye(5, 2), atol=1e-6)


def test_words_within_a_category_are_counted_apart():
    settings = {"kind": "words", "columns": "a", "within": "b", "min_rows": 1}
    rows = fit(settings, a=["case"] * 3, b=["1", "2", "1"])(
        a=["case"] * 4, b=["1", "2", "1.0", "3"]
    )
    assert_allclose(rows, [[1, 0], [0, 1], [1, 0], [0, 0]], atol=1e-6)


@pytest.mark.parametrize("cells", [["", "", ""], ["one", "two", "three"]])
def test_text_without_a_recurring_term_has_no_columns(cells):
    for settings in ({"kind": "words", "columns": "a"}, {"kind": "characters", "column": "a"}):
        assert fit(settings, a=cells)(a=["one more", ""]).shape == (2, 0)


def test_rare_and_unseen_categories_share_a_column():
    view = fit({"kind": "categories", "columns": "a"}, a=["x", "y", "rare", "x", "y", "x"])
    assert_array_equal(view(a=["x", "y", "rare", "unseen"]), np.eye(3)[[0, 1, 2, 2]])


def test_each_column_and_cross_has_categories_of_its_own():
    cells = {"a": ["x", "x", "y", "y"], "b": ["x", "y", "x", "y"]}
    settings = {"kind": "categories", "columns": ["a", "b", ["a", "b"]], "min_rows": 1}
    rows = fit(settings, **cells)(**cells)
    assert_array_equal(rows @ rows.T, [[3, 1, 1, 0], [1, 3, 0, 1], [1, 0, 3, 1], [0, 1, 1, 3]])


@pytest.mark.parametrize("log", [False, True])
def test_numbers_are_standardised_and_held_to_their_range(log):
    def tamed(values):
        return np.sign(values) * np.log1p(np.abs(values)) if log else np.array(values)

    seen = tamed([-3.0, 1.0, 20.0, 8.0])
    view = fit({"kind": "numbers", "columns": "a", "log": log}, a=[-3.0, np.nan, 1.0, 20.0, 8.0])
    expected = (tamed([2.0, -3.0, 20.0]) - seen.mean()) / seen.std()
    assert_allclose(view(a=[2.0, -50.0, 1e30, np.nan])[:, 0], [*expected, 0], rtol=1e-6)


def test_numbers_that_never_varied_or_were_never_there_say_nothing():
    view = fit({"kind": "numbers", "columns": ["a", "b"]}, a=[7.0] * 3, b=[np.nan] * 3)
    assert_array_equal(view(a=[7.0, 9.0], b=[1.0, np.nan]), np.zeros((2, 2)))


@pytest.mark.parametrize("size", [1e-200, 1e200, 1.7e308])
def test_numbers_whose_squares_overflow_or_vanish_stay_finite(size):
    cells = [size, size, -size, 0.0]
    assert np.isfinite(fit({"kind": "numbers", "columns": "a"}, a=cells)(a=cells)).all()
