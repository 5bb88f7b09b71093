"""Classes, roots, rules, means and column selection, from a table to a stored run."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import f1_score, log_loss

from shardfit import InputError
from shardfit.models.linear import read_linear
from shardfit.models.selection import SELECTED, Narrowing
from shardfit.recipes.file import read_recipe

LADDER = Path(__file__).parents[3] / "conf" / "mercari-ladder.toml"
BOTH = ["words", "labels"]
CLASSIFIERS = {
    "logistic": {},
    "svm": {},
    "naive_bayes": {},
    "net": {"members": 1, "hidden": [16, 8], "epochs": 6, "dropout": 0.2},
    "trees": {"rounds": 20, "rate": 0.3, "depth": 3},
    "decision_tree": {"depth": 6, "min_leaf_rows": 30},
    "forest": {"trees": 10},
    "bagging": {"trees": 5, "min_leaf_rows": 20},
    "gradient_boosting": {"trees": 10, "rate": 0.3},
    "adaboost": {"trees": 10},
}
RIDGE = {"kind": "ridge", "inputs": BOTH}
SELECTING = {
    "ridge": RIDGE,
    "selected": RIDGE | {"selection": {"by": "ridge"}},
    "capped": {"kind": "forest", "inputs": "words", "trees": 3}
    | {"selection": {"by": "ridge", "max_columns": 1}},
    "mean": {"kind": "mean", "inputs": ["selected", "capped"]},
}


def recipe_of(models, **keys):
    features = {
        "words": {"kind": "words", "columns": "text"},
        "labels": {"kind": "categories", "columns": "label"},
        "guess": {"kind": "numbers", "columns": "guess"},
    }
    job = {"target": "y", "id": "id", "validation": {"holdout": 0.3}}
    return job | {"features": features, "models": models} | keys


@pytest.fixture(scope="module")
def rows():
    """A label and one word in a text decide the target, and 40 other words mean nothing."""
    random, count = np.random.default_rng(0), 1_200
    label, is_mint = random.integers(4, size=count), random.integers(2, size=count)
    fillers = random.choice([a + b for a in "bcdfghjk" for b in "aeiou"], (count, 3))
    text = [" ".join([["worn", "mint"][m], *f]) for m, f in zip(is_mint, fillers, strict=True)]
    y = 50 + 10 * label + 20 * is_mint + random.normal(0, 4, count)
    return pd.DataFrame(
        {"id": range(count), "label": label, "text": text, "guess": 60.0 + 10 * label, "y": y}
    )


@pytest.fixture(scope="module")
def classified(train, rows):
    classes = pd.cut(rows["y"], [0, 65, 85, 200], labels=["a", "b", "c"]).astype(str)
    classes[:4] = "rare"
    models = {kind: {"kind": kind, "inputs": BOTH} | keys for kind, keys in CLASSIFIERS.items()}
    models["mean"] = {"kind": "mean", "inputs": ["logistic", "naive_bayes"]}
    return train(rows.assign(y=classes), recipe_of(models, metric="log_loss"))


@pytest.mark.parametrize("name", [*CLASSIFIERS, "mean", "blend"])
def test_a_classifier_learns_and_a_rare_class_keeps_its_share(classified, held_out, name):
    stored, target = held_out(classified, name), classified.manifest.design.target
    shares = stored.filter(like="prediction_")
    assert_allclose(shares.sum(axis=1), 1)
    assert_allclose(shares["prediction_rare"], target.baseline[-1])
    loss = log_loss(stored["target"], shares, labels=target.labels)
    assert loss < classified.results.baseline * (1 if name == "adaboost" else 0.8)


def test_the_blend_of_classes_is_convex(classified, rows, held_out):
    weights = classified.manifest.design.blend.weights
    assert min(weights.values()) >= 0
    assert sum(weights.values()) == pytest.approx(1)
    mixed = sum(w * held_out(classified, n).filter(like="prediction_") for n, w in weights.items())
    assert_allclose(classified.predict(rows.loc[held_out(classified)["row"]]), mixed, atol=1e-5)
    assert (
        classified.results.score < min(m.score for m in classified.results.models.values()) + 0.02
    )


def test_f1_chooses_a_threshold_but_not_for_a_rule(train, rows, held_out):
    is_likely = np.random.default_rng(1).random(len(rows)) < 0.05 + 0.3 * (rows["label"] == 3)
    table = rows.assign(y=is_likely.astype(int), guess=(rows["label"] == 0).astype(int))
    models = {
        "logistic": {"kind": "logistic", "inputs": "labels"},
        "rule": {"kind": "rule", "inputs": "guess", "blend": False},
    }
    recipe = recipe_of(models, metric="f1")
    recipe["features"]["guess"]["scale"] = False
    run = train(table, recipe)
    unseen = table.loc[held_out(run)["row"]]
    assert 0.05 < run.manifest.design.blend.threshold < 0.4
    assert_array_equal(run.predict(unseen).astype(int), unseen["label"] == 3)
    assert run.results.score == pytest.approx(f1_score(unseen["y"], unseen["label"] == 3))
    assert run.results.models["rule"].score == pytest.approx(f1_score(unseen["y"], unseen["guess"]))


def test_a_rule_gives_its_column_and_a_root_changes_what_is_averaged(train, rows, held_out):
    y = np.random.default_rng(2).choice([1.0, 400.0], len(rows))
    table = rows.assign(y=y, label=0, guess=rows["guess"].mask(rows["id"] % 9 == 0))
    flat = {"kind": "ridge", "inputs": "labels"}
    models = {"log": flat, "root": flat | {"root": 2}, "rule": {"kind": "rule", "inputs": "guess"}}
    run = train(table, recipe_of(models, metric="rmsle"))
    held = held_out(run)["row"]
    seen = table.drop(held)["y"]
    naive = np.expm1(np.log1p(seen).mean())
    assert_allclose(held_out(run, "log")["prediction"], naive, rtol=1e-3)
    assert_allclose(held_out(run, "root")["prediction"], np.sqrt(seen).mean() ** 2, rtol=1e-3)
    expected = table.loc[held, "guess"].fillna(naive)
    assert_allclose(held_out(run, "rule")["prediction"], expected, rtol=1e-5)


@pytest.fixture(scope="module")
def selecting(train, rows):
    return train(rows, recipe_of(SELECTING, validation={"folds": 3}))


def test_each_split_selects_the_columns_above_the_mean_size(selecting):
    for split in range(3):
        ridge, selected = (
            selecting.place / f"model/{n}/split-{split}" for n in ("ridge", "selected")
        )
        sizes = np.abs(read_linear(ridge)["weights"][:, 0])
        views = Narrowing.read(selected / SELECTED).views
        kept = np.concatenate([views[name]["positions"] for name in BOTH]) >= 0
        assert_array_equal(kept, sizes > sizes.mean())
    scores = {name: model.score for name, model in selecting.results.models.items()}
    assert scores["selected"] < 1.1 * scores["ridge"]
    assert scores["capped"] < 0.85 * selecting.results.baseline
    assert any(
        note.startswith("capped read 1 (max_columns) of") for note in selecting.results.notes
    )


def test_a_mean_is_the_mean(selecting, held_out):
    ours, *members = (held_out(selecting, n)["prediction"] for n in ("mean", "selected", "capped"))
    assert_allclose(ours, np.mean(members, axis=0), rtol=1e-5)


def test_selection_and_stacking_never_read_a_held_out_target(train, rows, held_out):
    before = train(rows, recipe_of(SELECTING))
    changed = rows.copy()
    changed.loc[held_out(before)["row"], "y"] = 1e3 * rows["text"].str.contains("ba")
    after = train(changed, recipe_of(SELECTING))
    for name in SELECTING:
        assert_array_equal(*(held_out(run, name)["prediction"] for run in (before, after)))
    blend = before.manifest.design.blend
    target = before.manifest.design.target
    stored = {n: target.encode(held_out(before, n)["prediction"].to_numpy()) for n in SELECTING}
    predicted = before.predict(rows.loc[held_out(before)["row"]])
    assert_allclose(predicted, target.decode(blend(stored)), rtol=1e-5)


def test_stored_trees_predict_without_scikit_learn(selecting):
    script = f"""
import sys, shardfit
from shardfit.features.sparse import Sparse
import numpy as np
run = shardfit.load({selecting.place.url!r})
design = run.manifest.design
fitted = design.recipe.models["capped"].open(run.place / "model/capped/split-0", design.target)
assert fitted({{"words": Sparse.from_dense(np.ones((1, 1)))}}).shape == (1, 1)
assert not {{"sklearn", "dask"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (RIDGE | {"selection": {"by": "words"}}, "must be a linear model"),
        ({"kind": "svr", "inputs": "guess", "selection": {"by": "ridge"}}, "shares no input"),
        ({"kind": "mean", "inputs": ["ridge", "words"]}, "'words' is not a model that predicts"),
        ({"kind": "rule", "inputs": "words"}, "of the kind 'numbers'"),
    ],
)
def test_inputs_of_the_wrong_kind_are_refused(model, message):
    with pytest.raises(InputError, match=f"models.wrong: .*{message}"):
        read_recipe(recipe_of({"ridge": RIDGE, "wrong": model}))


def test_the_ladder_runs(train, listings):
    recipe = read_recipe(LADDER).model_dump(exclude_unset=True)
    for model in recipe["models"].values():
        model |= {key: 10 for key in ("trees", "rounds") if key in model}
    results = train(listings.train, recipe).results
    assert len(results.models) == 16
    # A lone deep tree overfits so few rows.
    useless = {name for name, model in results.models.items() if model.score >= results.baseline}
    assert useless <= {"decision_tree"}
    assert results.models["stack"].score < results.models["linear_mean"].score + 0.01
