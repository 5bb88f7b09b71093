import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from shardfit.features.feature import Rows
from shardfit.features.featurizer import Featurizer
from shardfit.features.numbers import Numbers
from shardfit.features.sparse import side_by_side
from shardfit.features.svd import Svd
from shardfit.run_folder import MODEL

VALUES = np.random.default_rng(0).normal(5, 3, (40, 3))


@pytest.fixture
def view(as_table):
    def view(**settings):
        feature = Numbers(kind="numbers", columns="x{1..3}", **settings)
        rows = Rows(as_table(pd.DataFrame(VALUES, columns=["x1", "x2", "x3"])))
        matrix = feature.load(feature.finish(feature.summarise(rows)))(rows)
        assert matrix.width == feature.most_columns(0) == len(feature.terms)
        return side_by_side([matrix]).toarray()

    return view


def test_interactions_match_scikit_learn(view):
    terms = PolynomialFeatures(3, include_bias=False)
    expected = terms.fit_transform(StandardScaler().fit_transform(VALUES))
    assert_allclose(view(degree=3, interactions=True), expected, rtol=1e-5)


def test_unscaled_powers(view):
    assert_allclose(view(scale=False, degree=2), np.hstack([VALUES, VALUES**2]), rtol=1e-6)


@pytest.mark.parametrize("block_rows", [30, 10_000])
def test_the_distributed_svd_matches_an_exact_one(train, as_table, block_rows):
    random = np.random.default_rng(0)
    topics = random.choice(3, 300, p=[0.6, 0.28, 0.12])
    words = np.array([first + second for first in "abcde" for second in "klmnopqr"])
    texts = [" ".join(words[12 * topic + random.integers(0, 16, 9)]) for topic in topics]
    settings = {"kind": "svd", "columns": "text", "components": 3, "passes": 4}
    recipe = {
        "target": "y",
        "sizes": {"block_rows": block_rows},
        "features": {"topics": settings},
        "models": {"ridge": {"kind": "ridge", "inputs": ["topics"]}},
    }
    run = train(pd.DataFrame({"text": texts, "y": topics}), recipe)
    views = Featurizer({"topics": Svd(**settings)}, run.place / MODEL)(as_table({"text": texts}))
    tfidf = TfidfVectorizer(min_df=2, sublinear_tf=True).fit_transform(texts).toarray()
    left, sizes, _ = np.linalg.svd(tfidf, full_matrices=False)
    exact = left[:, :3] * sizes[:3]
    assert_allclose(abs(side_by_side([views["topics"]]).toarray()), abs(exact), atol=0.01)


@pytest.mark.parametrize("text", ["", "two words"])
def test_an_svd_of_less_text_than_components(as_table, text):
    feature, rows = Svd(kind="svd", columns="t"), Rows(as_table({"t": [text] * 5}))
    state = feature.finish(feature.summarise(rows))
    matrix = feature.load(feature.refine(state, feature.measure(state, rows)))(rows)
    assert_allclose(side_by_side([matrix]).toarray(), [[bool(text)] + [0] * 31] * 5, atol=1e-6)
