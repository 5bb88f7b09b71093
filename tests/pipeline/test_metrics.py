import numpy as np
import pytest
from sklearn import metrics

from shardfit.metrics import METRICS


def score_in_two_parts(name, truth, predicted, weights, threshold=None):
    parts = slice(7), slice(7, None)
    totals = sum(METRICS[name].totals(truth[p], predicted[p], weights[p]) for p in parts)
    return METRICS[name].score(totals, threshold)


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("rmsle", metrics.root_mean_squared_log_error),
        ("rmse", metrics.root_mean_squared_error),
        ("mae", metrics.mean_absolute_error),
    ],
)
def test_partitions_add_up_to_scikit_learns_score(name, reference):
    truth, guess, weights = np.random.default_rng(0).lognormal(size=(3, 100))
    score = score_in_two_parts(name, truth, guess[:, None], weights)
    assert score == pytest.approx(reference(truth, guess, sample_weight=weights))


def test_scores_of_classes():
    random = np.random.default_rng(0)
    truth, shares = random.integers(2, size=100), random.dirichlet([1, 1], 100)
    weights = random.lognormal(size=100)
    expected = {
        "log_loss": metrics.log_loss(truth, shares, sample_weight=weights),
        "accuracy": metrics.accuracy_score(truth, shares.argmax(axis=1), sample_weight=weights),
        "f1": metrics.f1_score(truth, shares[:, 1] >= 0.3, sample_weight=weights),
    }
    scores = {name: score_in_two_parts(name, truth, shares, weights, 0.3) for name in expected}
    assert scores == pytest.approx(expected)
