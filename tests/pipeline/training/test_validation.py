"""Scores that don't flatter: by time and by a column of folds, and the refit that follows."""

import numpy as np
import pandas as pd
import pytest

from shardfit import InputError

RECIPE = {
    "target": "price",
    "id": "id",
    "metric": "rmsle",
    "features": {"item": {"kind": "categories", "columns": ["item"]}},
    "models": {"ridge": {"kind": "ridge", "inputs": ["item"]}},
}


def drifting(first_day, days, rows_a_day=300):
    """Items come into fashion and go, and each one's price keeps climbing or falling."""
    market, random = np.random.default_rng(0), np.random.default_rng(first_day + 1)
    level, trend = market.choice([-0.5, 0.5], 9_000), market.choice([-0.01, 0.01], 9_000)
    day = np.repeat(np.arange(first_day, first_day + days), rows_a_day)
    item = 20 * day + random.integers(400, size=len(day))
    logs = 3 + level[item] + trend[item] * (day - item / 20) + random.normal(0, 0.2, len(day))
    dates = pd.Timestamp("2026-01-01") + pd.to_timedelta(day, "D")
    rows = {"item": item, "listed": dates.strftime("%Y-%m-%d"), "price": np.expm1(logs).round(2)}
    return pd.DataFrame({"id": first_day * rows_a_day + np.arange(len(day))} | rows)


@pytest.fixture(scope="module")
def by_time(train):
    return train(drifting(0, 200), RECIPE | {"validation": {"time": "listed", "holdout": 0.1}})


def test_the_score_by_time_holds_on_the_next_period_and_a_random_one_does_not(
    by_time, train, as_file
):
    at_random, following = train(drifting(0, 200), RECIPE), as_file(drifting(200, 20))

    assert by_time.results.score == pytest.approx(by_time.evaluate(following).score, abs=0.01)
    assert at_random.results.score < at_random.evaluate(following).score - 0.1
    assert by_time.results.validation == "10.0% holdout of the newest rows: listed from 2026-06-30"


def test_the_refit_learns_from_the_newest_rows(by_time, train, as_file, held_out):
    validation = {"time": "listed", "holdout": 0.1}
    stale = train(drifting(0, 200), RECIPE | {"validation": validation, "refit": False})
    following = as_file(drifting(200, 5))

    assert by_time.evaluate(following).score < stale.evaluate(following).score - 0.1
    pd.testing.assert_frame_equal(held_out(by_time), held_out(stale))
    assert any("scores are from before" in note for note in by_time.results.notes)


def test_a_model_without_weight_is_not_refitted(train):
    models = RECIPE["models"] | {"rival": {"kind": "ridge", "inputs": ["item"], "blend": False}}
    run = train(rows := drifting(0, 6, 100), RECIPE | {"models": models, "refit": True})

    assert run.results.models["rival"].score == run.results.models["ridge"].score
    assert "fit rival on all rows" not in run.results.seconds
    assert "fit ridge on all rows" in run.results.seconds
    assert run.predict(rows).nunique() > 10


def test_rows_in_the_gap_are_neither_trained_on_nor_scored(train, held_out):
    rows = drifting(0, 30, 100)
    in_gap = rows["listed"].between("2026-01-20", "2026-01-24")
    recipe = RECIPE | {"validation": {"time": "listed", "gap_days": 5}, "refit": False}
    run, spoiled = (
        train(rows, recipe),
        train(rows.assign(price=rows["price"] + 99 * in_gap), recipe),
    )

    assert set(held_out(run)["row"]) == set(rows.index[rows["listed"] >= "2026-01-25"])
    pd.testing.assert_frame_equal(held_out(run), held_out(spoiled))


def test_folds_come_from_a_column(train, held_out):
    rows = drifting(0, 6, 100).assign(
        part=lambda rows: rows["id"].mod(4).map(dict(enumerate("dcba")))
    )
    run = train(rows, RECIPE | {"validation": {"column": "part"}})

    assert run.results.validation == "4 folds from part"
    assert held_out(run)["fold"].tolist() == (3 - rows["id"] % 4).tolist()


def test_rows_without_an_id_spread_over_the_folds(train, held_out):
    run = train(drifting(0, 6, 100).assign(id=""), RECIPE)

    assert held_out(run)["fold"].value_counts().min() > 80


@pytest.mark.parametrize(
    ("validation", "message"),
    [({"time": "listed"}, "no dates more than 0 days"), ({"column": "listed"}, "one of 3 to 20")],
)
def test_a_column_that_cannot_split_the_rows_is_refused(validation, message, train):
    with pytest.raises(InputError, match=message):
        train(drifting(0, 1), RECIPE | {"validation": validation})
