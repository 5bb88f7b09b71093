"""A weight of 2 is a repeated row, and a weight of 0 is no row."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

# Sizes of leaves count rows, and ties between splits are broken by rounding: so shallow trees.
SHALLOW = {"depth": 2, "min_leaf_rows": 1, "column_share": 1}
DETERMINISTIC = [
    ({"kind": "ridge", "tolerance": 1e-7}, 1),
    ({"kind": "svr", "tolerance": 1e-7}, 1),
    ({"kind": "elastic_net"}, 1),
    ({"kind": "logistic", "tolerance": 1e-7}, 3),
    ({"kind": "svm", "tolerance": 1e-7}, 3),
    ({"kind": "naive_bayes"}, 3),
    ({"kind": "term_encoding"}, 1),
    ({"kind": "decision_tree"} | SHALLOW, 3),
    ({"kind": "forest", "extra": True, "trees": 3} | SHALLOW, 1),
    ({"kind": "gradient_boosting", "trees": 5} | SHALLOW, 1),
    ({"kind": "adaboost", "trees": 5} | SHALLOW, 2),
    ({"kind": "trees", "rounds": 5} | SHALLOW, 1),
    ({"kind": "trees", "rounds": 5} | SHALLOW, 3),
]
RANDOM = [
    {"kind": "sgd"},
    {"kind": "net", "members": 1, "hidden": [16, 8], "epochs": 6},
    {"kind": "forest", "trees": 10},
    {"kind": "bagging", "trees": 10},
    {"kind": "adaboost", "trees": 10},
]


@pytest.mark.parametrize(("settings", "outputs"), DETERMINISTIC, ids=str)
def test_weights_equal_repeats(fit, drawn, settings, outputs):
    rows, target = drawn[0].round(1), drawn[1][outputs]
    weights = np.random.default_rng(1).integers(3, size=len(rows))
    repeats = [np.repeat(at, weights[at]) for at in np.split(np.arange(len(rows)), 3)]
    weighted = fit(settings, rows, target, weights)(rows)
    assert_allclose(weighted, fit(settings, rows, target, blocks=repeats)(rows), atol=0.005)


@pytest.mark.parametrize("settings", RANDOM, ids=str)
def test_a_random_model_ignores_the_target_of_a_row_without_weight(fit, drawn, settings):
    rows, target = drawn[0], drawn[1][1]
    weights = np.arange(len(rows)) % 2
    spoilt = np.where(weights, target, 3.0)
    assert_array_equal(*(fit(settings, rows, each, weights)(rows) for each in (target, spoilt)))


@pytest.mark.parametrize("settings", RANDOM[:-1], ids=str)
def test_a_random_model_leans_to_heavy_rows(fit, drawn, settings):
    rows, is_heavy = drawn[0], np.arange(600) % 2
    fitted = fit(settings, rows, is_heavy - 0.5, np.where(is_heavy, 1.8, 0.2))
    assert fitted(rows).mean() == pytest.approx(0.4, abs=0.1)
