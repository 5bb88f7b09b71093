"""What every kind of model keeps to, met through recipes and runs alone."""

from typing import get_args

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss

import shardfit
from shardfit import InputError
from shardfit.models.registry import AnyModel

BOTH = ["words", "labels"]
NET = {"kind": "net", "inputs": BOTH, "members": 2, "hidden": [16, 8], "epochs": 4}
MODELS = {
    "ridge": {"kind": "ridge", "inputs": BOTH, "parts": True},
    "svr": {"kind": "svr", "inputs": BOTH},
    "sgd": {"kind": "sgd", "inputs": BOTH, "binary": ["words"], "epochs": 4},
    "net": NET | {"variants": [{"inputs": {"words": 0.5, "labels": 1}, "binary": ["words"]}]},
    "sharded_net": NET | {"shards": 2, "members": 1, "average_every": 3},
    "trees": {"kind": "trees", "inputs": BOTH, "rounds": 40, "depth": 3, "min_leaf_rows": 5},
    "elastic_net": {"kind": "elastic_net", "inputs": BOTH},
    "decision_tree": {"kind": "decision_tree", "inputs": BOTH},
    "forest": {"kind": "forest", "inputs": BOTH, "trees": 10},
    "bagging": {"kind": "bagging", "inputs": BOTH, "trees": 5},
    "gradient_boosting": {"kind": "gradient_boosting", "inputs": BOTH, "trees": 20, "rate": 0.3},
    "adaboost": {"kind": "adaboost", "inputs": BOTH, "trees": 5, "depth": 8},
    "category_encoding": {"kind": "category_encoding", "inputs": ["labels"]},
    "term_encoding": {"kind": "term_encoding", "inputs": BOTH},
}
CLASSIFIERS = {
    "logistic": {"kind": "logistic", "inputs": BOTH},
    "svm": {"kind": "svm", "inputs": BOTH},
    "naive_bayes": {"kind": "naive_bayes", "inputs": BOTH},
    "net": MODELS["net"],
    "trees": MODELS["trees"],
}
ENCODINGS = "category_encoding", "term_encoding"
each_model = pytest.mark.parametrize("name", MODELS)


def draw(rows, seed):
    """A label explains most of the target, and a word some."""
    random = np.random.default_rng(seed)
    label, word = random.integers(6, size=rows), random.integers(3, size=rows)
    text = np.array(["worn thing", "fine thing", "mint thing"])[word]
    target = 100 + 10 * label + 4 * word + random.normal(0, 2, rows)
    return pd.DataFrame({"id": range(rows), "label": label, "text": text, "y": target})


def recipe_of(models):
    """An encoding predicts nothing itself, so it is judged by a ridge on its outputs."""
    named = {}
    for name, model in models.items():
        if name in ENCODINGS:
            named[f"{name}_itself"], model = model, {"kind": "ridge", "inputs": [f"{name}_itself"]}
        named[name] = model
    return {
        "target": "y",
        "id": "id",
        "validation": {"holdout": 0.25},
        "features": {
            "words": {"kind": "words", "columns": "text"},
            "labels": {"kind": "categories", "columns": "label"},
        },
        "models": named,
    }


@pytest.fixture(scope="module")
def rows():
    return draw(1_200, seed=0)


@pytest.fixture(scope="module")
def together(train, rows):
    return train(rows, recipe_of(MODELS))


def test_every_kind_is_covered():
    kinds = {
        get_args(m.model_fields["kind"].annotation)[0] for m in get_args(get_args(AnyModel)[0])
    }
    learning = kinds - {"mean", "rule"}
    assert learning == {model["kind"] for model in (MODELS | CLASSIFIERS).values()}


@each_model
def test_it_learns(together, name):
    assert together.results.baseline > 16
    assert 1.7 < together.results.models[name].score < 5


@each_model
def test_alone_and_reloaded_it_predicts_what_it_did_in_training(
    train, rows, together, held_out, name
):
    run = shardfit.load(train(rows, recipe_of({name: MODELS[name]})).place.url)
    stored = held_out(run, name)
    assert_array_equal(stored["prediction"], held_out(together, name)["prediction"])

    # A blend of one model is a line through its predictions, cut to the range of the target.
    unseen = rows.loc[stored["row"]]
    predicted = run.predict(unseen)
    inside = predicted.between(predicted.min(), predicted.max(), "neither").to_numpy()
    line = np.polyfit(stored["prediction"][inside], predicted[inside], 1)
    assert line[0] == pytest.approx(run.results.models[name].weight, rel=1e-4)
    assert_allclose(predicted[inside], np.polyval(line, stored["prediction"][inside]), rtol=1e-5)
    assert run.predict(unseen.iloc[[5]]).item() == pytest.approx(predicted.iloc[5], rel=1e-6)
    assert np.isfinite(run.predict({"text": "", "label": "unseen"}).item())


@pytest.fixture(scope="module")
def with_other_held_out_targets(train, rows, together, held_out):
    changed = rows.copy()
    changed.loc[held_out(together)["row"], "y"] *= -3
    return train(changed, recipe_of(MODELS))


@each_model
def test_it_never_reads_a_held_out_target(together, with_other_held_out_targets, held_out, name):
    before, after = held_out(together, name), held_out(with_other_held_out_targets, name)
    assert_allclose(after["target"], -3 * before["target"])
    assert_array_equal(after["prediction"], before["prediction"])


@pytest.fixture(scope="module")
def classified(train, rows):
    classes = pd.cut(rows["y"], [0, 120, 140, 200], labels=["low", "mid", "high"])
    return train(rows.assign(y=classes), recipe_of(CLASSIFIERS) | {"metric": "log_loss"})


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_classifier_learns_probabilities(classified, held_out, name):
    stored = held_out(classified, name)
    shares = stored[["prediction_high", "prediction_low", "prediction_mid"]]
    assert_allclose(shares.sum(axis=1), 1)
    score = classified.results.models[name].score
    assert score == pytest.approx(log_loss(stored["target"], shares))
    assert score < classified.results.baseline / 2


def test_a_view_without_columns_beside_others_does_no_harm(train, rows):
    results = train(rows.assign(text=""), recipe_of(MODELS)).results
    for name in MODELS:
        assert results.models[name].score < 6, name


@pytest.mark.parametrize("name", ["ridge", "sgd", "net", "trees", "term_encoding"])
def test_with_no_columns_at_all_it_predicts_the_mean_or_says_why_not(train, rows, name):
    model = {key: value for key, value in MODELS[name].items() if key != "variants"}
    try:
        run = train(rows.assign(text=""), recipe_of({name: model | {"inputs": ["words"]}}))
    except InputError as error:
        assert "'words'" in str(error)  # noqa: PT017
    else:
        assert run.results.score == pytest.approx(run.results.baseline, rel=0.02)


@pytest.mark.parametrize(
    "model",
    [
        {"kind": "sgd", "inputs": {"labels": 1e30}, "rate": 1e30},
        NET | {"sparse_rate": 1e30, "dense_rate": 1e30},
    ],
    ids=lambda model: model["kind"],
)
def test_a_fit_that_diverged_is_refused(train, rows, model):
    with pytest.raises(InputError, match="'wild' diverged"):
        train(rows, recipe_of({"wild": model}))
