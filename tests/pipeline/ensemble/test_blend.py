"""The blender, on models whose worth is known: each is a ridge on one column."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression


def recipe_of(columns, **validation):
    return {
        "target": "y",
        "id": "id",
        "validation": validation,
        "features": {f"{name}_view": {"kind": "numbers", "columns": name} for name in columns},
        "models": {name: {"kind": "ridge", "inputs": [f"{name}_view"]} for name in columns},
    }


def test_the_weights_are_non_negative_least_squares(train, held_out):
    a, b, error, noise = np.random.default_rng(0).normal(size=(4, 4_000))
    # Unconstrained, `worse` would get a negative weight, to cancel the error that it shares.
    columns = {"good": a + 0.5 * error, "worse": a + error, "other": b}
    rows = pd.DataFrame({"id": range(len(a)), "y": 7 + a + b + 0.3 * noise} | columns)
    run = train(rows, recipe_of(columns, holdout=0.5))

    truth = held_out(run)["target"]
    predictions = np.column_stack([held_out(run, name)["prediction"] for name in columns])
    assert LinearRegression().fit(predictions, truth).coef_[1] < -0.5
    reference = LinearRegression(positive=True).fit(predictions, truth)
    weights = [run.results.models[name].weight for name in columns]
    assert weights == pytest.approx(reference.coef_, abs=0.01)
    assert weights[1] == 0
    predicted = run.predict(rows.loc[held_out(run)["row"]])
    expected = reference.predict(predictions).clip(predicted.min(), predicted.max())
    assert list(predicted) == pytest.approx(expected, abs=0.03)


def test_the_score_is_on_rows_that_the_weights_were_not_fitted_to(train, held_out):
    random = np.random.default_rng(0)
    signal = random.normal(size=300)
    columns = {f"guess{number}": signal + random.normal(size=300) for number in range(8)}
    rows = pd.DataFrame({"id": range(300), "y": signal + random.normal(size=300)} | columns)
    run = train(rows, recipe_of(columns, holdout=0.1))

    stored = held_out(run)
    errors = run.predict(rows.loc[stored["row"]]).to_numpy() - stored["target"]
    assert run.results.score > 1.03 * np.sqrt(np.mean(errors**2))


def test_with_folds_the_run_predicts_the_mean_of_the_fold_models(train, held_out):
    x, noise = np.random.default_rng(0).normal(size=(2, 90))
    rows = pd.DataFrame({"id": range(90), "x": x, "y": 2 * x + noise})
    run = train(rows, recipe_of(["x"], folds=3))

    stored = held_out(run, "x").assign(x=x).query("abs(x) < 1")
    slopes = [np.polyfit(fold["x"], fold["prediction"], 1)[0] for _, fold in stored.groupby("fold")]
    low, high = run.predict({"x": [0, 1]})
    assert np.ptp(slopes) > 0.01
    assert high - low == pytest.approx(run.results.models["x"].weight * np.mean(slopes), rel=1e-4)
