import gc
import pickle
from dataclasses import replace
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.feature_extraction import text
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import shardfit
from shardfit.api.estimators import ShardfitClassifier, ShardfitRegressor
from shardfit.api.vectorizer import TfidfVectorizer
from shardfit.serving.lazy import predict_lazily
from shardfit.serving.notebook import html_table


@pytest.fixture(scope="module")
def ads(classifieds):
    return classifieds(300).set_axis(np.arange(300)[::-1] * 2)


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="module")
def fit(client, small_recipe, cache):
    return lambda data: shardfit.train(
        data, recipe=small_recipe, client=client, cache=cache, quiet=True
    )


@pytest.fixture(scope="module")
def run(fit, ads):
    return fit(ads)


def test_frames_of_every_kind_train_as_the_file_does(fit, run, ads, as_file):
    for data in (as_file(ads), pa.Table.from_pandas(ads), dd.from_pandas(ads, 3, sort=False)):
        np.testing.assert_allclose(fit(data).predict(ads), run.predict(ads), rtol=1e-4)


def test_a_dask_frame_is_computed_on_workers_and_cached_by_its_content(fit, ads):
    def doubled(part):
        from distributed import get_worker

        get_worker()
        return part.assign(category=part.category * 2)

    frame = dd.from_pandas(ads, 2, sort=False)
    assert "ingest" not in fit(frame.map_partitions(doubled, meta=frame.head(0))).results.reused
    assert "fit ridge" in fit(frame.assign(category=frame.category * 2)).results.reused


def test_a_run_without_a_place_lasts_as_long_as_its_object(fit, run, ads):
    other = fit(ads)
    folder = Path(other.place.url)
    assert shardfit.load(folder).results.score == run.results.score
    del other
    gc.collect()
    assert not folder.parent.exists()


def test_a_dask_frame_is_predicted_lazily_with_its_index(run, ads, client):
    frame = dd.from_pandas(ads, 3, sort=False)
    predicted = client.compute(predict_lazily(run, frame)).result()
    pd.testing.assert_series_equal(predicted, run.predict(ads), rtol=1e-5)
    with pytest.raises(shardfit.InputError, match="no column 'price'"):
        predict_lazily(run, frame.drop(columns="price"))


def test_a_notebook_gets_a_table_in_which_notes_stay_text(run):
    results = replace(run.results, notes=["<script>"])
    page = html_table(shardfit.Run(run.place, replace(run.manifest, results=results)))
    assert f"{results.score:.4f}" in page
    assert "&lt;script&gt;" in page


def test_the_regressor_works_in_a_pipeline_under_cross_validation(client):
    random = np.random.default_rng(0)
    x = random.normal(size=(200, 3))
    regressor = ShardfitRegressor(preset="fast", folds=3, client=client)
    assert clone(regressor).get_params() == regressor.get_params()
    with pytest.warns(UserWarning, match="'x0' looks like a leak"):
        scores = cross_val_score(
            make_pipeline(StandardScaler(), regressor), x, 9 * x[:, 0] + x[:, 1], cv=2
        )
    assert scores.min() > 0.95


def test_the_classifier_keeps_its_labels_and_survives_pickling(client, ads):
    x, y = (
        ads[["id", "date", "category"]],
        np.select([ads.amount > 300, ads.amount > 70], [10, 9], -1),
    )
    classifier = ShardfitClassifier(preset="fast", folds=3, client=client).fit(x[:220], y[:220])
    assert classifier.classes_.tolist() == [-1, 9, 10]
    assert classifier.score(x[220:], y[220:]) > 0.65
    probabilities, stored = classifier.predict_proba(x), pickle.dumps(classifier)
    del classifier
    gc.collect()
    np.testing.assert_allclose(pickle.loads(stored).predict_proba(x), probabilities)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_tfidf_counts_over_all_partitions_as_scikit_learn_does(ads, client):
    texts = ["rare", *ads.id, None, "rare"]
    series = dd.from_pandas(pd.Series(texts), 10)
    settings = {"ngram_range": (1, 2), "min_df": 2}
    expected = text.TfidfVectorizer(**settings).fit_transform(
        series.compute(scheduler="sync").fillna("")
    )
    with client.as_current():
        vectorizer = TfidfVectorizer(**settings)
        matrix = vectorizer.fit_transform(series).compute()
    assert matrix.shape == expected.shape
    # The columns are in another order, which products of rows don't see.
    np.testing.assert_allclose(
        (matrix @ matrix.T).toarray(), (expected @ expected.T).toarray(), atol=1e-5
    )
    assert (vectorizer.transform(["rare"]) != matrix[-1]).nnz == 0
