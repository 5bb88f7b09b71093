"""The linear models find what scikit-learn finds, in one task and in passes over many blocks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import ElasticNet, LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import SVR, LinearSVC, LinearSVR

from shardfit import InputError
from shardfit.models.elastic_net import MOST_COLUMNS

EXACT = {"tolerance": 1e-6, "alpha": 2.0}
# liblinear penalises its intercept, unless that is scaled up.
FREE_INTERCEPT = {"C": 1 / 4, "intercept_scaling": 100, "dual": False, "tol": 1e-9}
here_and_across = pytest.mark.parametrize("blocks", [3, 12], ids=["one task", "distributed"])


def assert_proportional(log_shares, scores):
    """Calibration may stretch all scores by one factor, and shift each class's."""
    ours, theirs = (
        a - a.mean(0) - a.mean(1, keepdims=True) + a.mean() for a in (log_shares, scores)
    )
    factor = np.vdot(ours, theirs) / np.vdot(theirs, theirs)
    assert factor > 0.5
    assert_allclose(ours / factor, theirs, atol=0.01)


@here_and_across
def test_svr_with_squared_loss(fit, drawn, blocks):
    rows, targets = drawn
    loss = {"loss": "squared_epsilon_insensitive", "epsilon": 0.2}
    ours = fit({"kind": "svr"} | loss | EXACT, rows, targets[1], blocks=blocks)
    theirs = LinearSVR(**loss, **FREE_INTERCEPT).fit(rows, targets[1])
    assert_allclose(ours(rows), theirs.predict(rows), atol=0.005)


@pytest.mark.parametrize(("blocks", "epsilon"), [(3, 0), (3, 0.3), (12, 0)])
def test_svr_with_plain_loss_is_close_though_its_corner_is_rounded(fit, drawn, blocks, epsilon):
    rows, targets = drawn
    ours = fit({"kind": "svr", "alpha": 2.0, "epsilon": epsilon}, rows, targets[1], blocks=blocks)
    theirs = SVR(kernel="linear", C=1 / 4, epsilon=epsilon).fit(rows, targets[1])
    assert np.sqrt(np.mean((ours(rows) - theirs.predict(rows)) ** 2)) < 0.03


@here_and_across
@pytest.mark.parametrize("classes", [2, 3])
def test_logistic(fit, drawn, blocks, classes):
    rows, targets = drawn
    # Blank columns make the rows sparse, and the solver then goes by the diagonal.
    rows = np.pad(rows, [(0, 0), (0, 300 * (classes == 3))])
    ours = fit({"kind": "logistic"} | EXACT, rows, targets[classes], blocks=blocks)
    # For two classes scikit-learn has one vector of weights, where softmax has two halves.
    theirs = LogisticRegression(C=1 / 2 if classes == 2 else 1 / 4, tol=1e-8)
    assert_allclose(ours(rows), theirs.fit(rows, targets[classes]).predict_proba(rows), atol=0.003)


@pytest.mark.parametrize(("blocks", "classes"), [(3, 2), (3, 3), (12, 3)])
def test_svm(fit, drawn, blocks, classes):
    rows, targets = drawn
    ours = fit({"kind": "svm"} | EXACT, rows, targets[classes], blocks=blocks)(rows)
    scores = LinearSVC(**FREE_INTERCEPT).fit(rows, targets[classes]).decision_function(rows)
    assert_proportional(np.log(ours), np.c_[-scores, scores] if classes == 2 else scores)
    assert_allclose(ours.mean(axis=0), np.bincount(targets[classes]) / len(rows), atol=0.05)


@here_and_across
def test_naive_bayes(fit, drawn, blocks):
    rows, targets = drawn
    ours = fit({"kind": "naive_bayes", "alpha": 5.0}, rows, targets[3], blocks=blocks)(rows)
    theirs = MultinomialNB(alpha=5.0).fit(rows, targets[3]).predict_proba(rows)
    assert_proportional(np.log(ours), np.log(theirs))
    assert log_loss(targets[3], ours) < log_loss(targets[3], theirs)


def test_naive_bayes_refuses_negative_values(fit, drawn):
    with pytest.raises(InputError, match="'x' has negative values"):
        fit({"kind": "naive_bayes"}, -drawn[0], drawn[1][2])


@here_and_across
@pytest.mark.parametrize(("l1_share", "blank_columns"), [(1.0, 0), (0.3, 300)])
def test_elastic_net(fit, drawn, blocks, l1_share, blank_columns):
    rows, target = np.pad(drawn[0], [(0, 0), (0, blank_columns)]), drawn[1][1]
    settings = {"kind": "elastic_net", "alpha": 0.03, "l1_share": l1_share, "inputs": {"x": 2}}
    theirs = ElasticNet(0.03, l1_ratio=l1_share, tol=1e-5).fit(2 * rows, target)
    ours = fit(settings, rows, target, blocks=blocks)
    assert_allclose(ours(rows), theirs.predict(2 * rows), atol=1e-3)


def test_elastic_net_states_its_limit(fit):
    with pytest.raises(InputError, match="3,001 columns, and an elastic net takes 3,000"):
        fit({"kind": "elastic_net"}, np.ones((3, MOST_COLUMNS + 1)), np.arange(3.0))


def test_correlated_columns_do_not_stop_a_ridge_early(fit):
    random = np.random.default_rng(0)
    hidden = random.normal(size=(500, 30))
    mixing = np.linalg.qr(random.normal(size=(30, 30)))[0] / np.arange(1, 31)[:, None]
    rows, target = (10 * hidden @ mixing).astype("f4"), hidden[:, -1]
    ours = fit({"kind": "ridge", "tolerance": 0.01}, rows, target)
    assert_allclose(ours(rows), Ridge(3).fit(rows, target).predict(rows), atol=1e-3)
