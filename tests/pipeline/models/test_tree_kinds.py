"""Trees that were read out into arrays predict what scikit-learn's own do."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pydantic import TypeAdapter

from shardfit.models.forests_training import estimator_of
from shardfit.models.registry import AnyModel
from shardfit.models.tree_arrays import Tree, pack

KINDS = {
    "decision_tree": {"kind": "decision_tree", "depth": 6},
    "forest": {"kind": "forest", "trees": 5},
    "extra_trees": {"kind": "forest", "trees": 5, "extra": True},
    "bagging": {"kind": "bagging", "trees": 5, "column_share": 0.6, "row_share": 0.8},
    "gradient_boosting": {"kind": "gradient_boosting", "trees": 6, "loss": "huber"},
    "adaboost": {"kind": "adaboost", "trees": 6},
}


def scikit_learns(settings, rows, target, unseen):
    model = TypeAdapter(AnyModel).validate_python({"inputs": "x"} | settings)
    classifies = target.dtype.kind == "i"
    estimator = estimator_of(model, classifies, model.tree_count, 0)
    weights = np.ones(len(rows), "f4")
    estimator.fit(rows, target if classifies else target.astype("f4"), sample_weight=weights)
    return estimator.predict_proba(unseen) if classifies else estimator.predict(unseen)


@pytest.mark.parametrize("outputs", [1, 2, 3])
@pytest.mark.parametrize("name", KINDS)
def test_it_agrees_with_scikit_learn(fit, drawn, name, outputs):
    rows, target = drawn[0][:400], drawn[1][outputs][:400]
    theirs = scikit_learns(KINDS[name], rows, target, drawn[0])
    assert_allclose(fit(KINDS[name], rows, target)(drawn[0]), theirs, atol=1e-5)


@pytest.mark.parametrize("name", KINDS)
def test_a_class_without_rows_keeps_its_column(fit, drawn, name):
    rows, target = drawn[0], drawn[1][2]
    ours = fit(KINDS[name], rows, 2 * target, classes=4)(rows)
    assert_allclose(ours[:, [0, 2]], scikit_learns(KINDS[name], rows, target, rows), atol=1e-5)
    assert_allclose(ours[:, [1, 3]], 0, atol=1e-20)


def test_wide_sparse_rows(fit, drawn):
    rows, target = np.pad(drawn[0], [(0, 0), (500, 0)]), drawn[1][1]
    settings = {"kind": "decision_tree", "depth": 3}
    theirs = scikit_learns(settings, rows, target, rows)
    assert_allclose(fit(settings, rows, target)(rows), theirs, atol=1e-5)


def test_a_threshold_between_neighbouring_floats_still_parts_them():
    low = np.nextafter(np.float32(1), np.float32(2))
    high = np.nextafter(low, np.float32(2))
    middle = np.array([(float(low) + float(high)) / 2, 0, 0])
    tree = Tree(np.zeros(3), middle, np.array([1, -1, -1]), np.array([2, -1, -1]), np.eye(3))
    assert low <= pack([tree])["threshold"][0] < high


def test_a_forest_too_big_for_one_task_is_grown_in_parts(fit, drawn):
    rows, target = drawn[0], np.repeat([0.0, 1.0, 5.0], 200)
    forest = fit({"kind": "forest", "trees": 7, "max_rows": 200}, rows, target)
    assert_allclose(forest(rows), (3 * 0 + 2 * 1 + 2 * 5) / 7, rtol=1e-5)
    assert "one of 3 parts of about 200 of the 600 rows" in forest.training.notes[0]


@pytest.mark.parametrize("kind", ["decision_tree", "gradient_boosting", "trees"])
def test_others_take_a_sample_and_say_so(fit, drawn, kind):
    rows, target = drawn[0], np.repeat([1.0, 1.0, 5.0], 200)
    fitted = fit({"kind": kind, "max_rows": 450}, rows, target)
    assert_allclose(fitted(rows), 1, atol=0.01)
    assert "trained on 400 of 600 rows" in fitted.training.notes[0]


@pytest.mark.parametrize("blank_columns", [0, 300], ids=["dense", "sparse"])
def test_one_block_is_shared_out_among_xgboosts_workers(fit, drawn, blank_columns):
    rows, target = np.pad(drawn[0].round(1), [(0, 0), (0, blank_columns)]), drawn[1][1]
    settings = {"kind": "trees", "rounds": 5, "depth": 2, "column_share": 1}
    across = fit(settings | {"one_task_rows": 0}, rows, target, blocks=1)
    assert_allclose(across(rows), fit(settings, rows, target, blocks=1)(rows), atol=1e-5)


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("one_task_rows", [1_000, 0], ids=["one task", "distributed"])
def test_patience_stops_xgboost_early(fit, drawn, one_task_rows, outputs):
    rows, target = drawn[0], drawn[1][outputs]
    settings = {"kind": "trees", "rounds": 300, "patience": 3, "rate": 0.7, "depth": 2}
    settings |= {"min_leaf_rows": 1, "one_task_rows": one_task_rows}
    fitted = fit(settings, rows, target, blocks=6)
    assert 2 < fitted.training.chosen["rounds"] < 100
    predicted = fitted(rows) if outputs == 1 else fitted(rows).argmax(axis=1)
    assert np.corrcoef(predicted, target)[0, 1] > 0.75
