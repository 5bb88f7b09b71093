"""Deciding whether to promote a run, and noticing inputs that went wrong."""

import json

import numpy as np
import pandas as pd
import pytest

from shardfit import InputError, synthetic


@pytest.fixture(scope="module")
def rows():
    return synthetic.listings(3_000, seed=2, first_id=200_000).query("price > 0")


@pytest.fixture(scope="module")
def weaker(train, listings, quick_recipe):
    models = {"ridge": {"kind": "ridge", "inputs": ["text"]}}
    features = {"text": {"kind": "words", "columns": "name"}}
    return train(listings.train, quick_recipe(models=models, features=features))


def test_errors_and_bias_by_segment(quick_run, rows, as_file, rmsle):
    result = quick_run.evaluate(as_file(rows), by="item_condition_id")
    scored = rows.assign(guess=quick_run.predict(rows))

    assert result.relative_bias == pytest.approx(scored["guess"].sum() / scored["price"].sum() - 1)
    assert list(result.segments) == [str(v) for v in rows["item_condition_id"].value_counts().index]
    for condition, part in scored.groupby("item_condition_id"):
        errors = result.segments[str(condition)]
        assert errors.rows == len(part)
        assert errors.score == pytest.approx(rmsle(part["price"], part["guess"]))
        assert errors.bias == pytest.approx((part["guess"] - part["price"]).mean(), abs=1e-4)
        logs = np.log1p(part["guess"]) - np.log1p(part["price"])
        assert errors.log_bias == pytest.approx(logs.mean(), abs=1e-6)


def test_the_paired_interval_agrees_with_a_bootstrap(quick_run, weaker, rows, as_file):
    result = quick_run.evaluate(as_file(rows), against=weaker)
    squares = [
        (np.log1p(r.predict(rows)) - np.log1p(rows["price"])) ** 2 for r in (quick_run, weaker)
    ]
    draws = np.random.default_rng(0).integers(len(rows), size=(1_000, len(rows)))
    new, old = (np.sqrt(each.to_numpy()[draws].mean(axis=1)) for each in squares)

    assert result.against.score == pytest.approx(np.sqrt(squares[1].mean()))
    assert result.against.difference == pytest.approx(result.score - result.against.score)
    assert result.against.high - result.against.low == pytest.approx(
        3.92 * np.std(new - old), rel=0.2
    )
    assert result.against.verdict == "better"
    assert weaker.evaluate(as_file(rows), against=quick_run).against.verdict == "worse"
    assert weaker.evaluate(as_file(rows), against=weaker).against.verdict == "no clear difference"


def test_runs_that_score_other_rows_are_not_compared(quick_run, train, listings, quick_recipe):
    other = train(listings.train, quick_recipe(keep=["price > 9"]), preset="fast")
    with pytest.raises(InputError, match="score different rows"):
        quick_run.evaluate(listings.valid, against=other)


def test_rows_that_were_trained_on_are_told_whatever_their_ids(quick_run, rows, as_file):
    old = synthetic.listings(4_000).sample(700, random_state=0)
    mixed = pd.concat([rows, old], ignore_index=True).assign(train_id=lambda rows: rows.index)

    assert quick_run.evaluate(as_file(mixed)).trained_on == 700
    assert quick_run.evaluate(as_file(rows.assign(train_id=range(len(rows))))).trained_on == 0


def test_the_command(command, quick_run, weaker, listings):
    arguments = "evaluate", quick_run.place, listings.train, "--against", weaker.place
    shown = command(*arguments, "--by", "shipping").out
    result = json.loads(command(*arguments, "--by", "shipping", "--json").out)

    assert f"Difference: {result['against']['difference']:+.4f}" in shown
    assert "4,000 rows were in the table that this run was trained on" in shown
    assert f"{result['segments']['1']['score']:.4f}" in shown
    assert "Did you mean 'shipping'?" in command(*arguments, "--by", "shiping").message


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({"brand_name": ""}, "'brand_name' has jumped from 4.% missing in training to 100%"),
        ({"shipping": "yes"}, "'shipping' has jumped from 0% unseen in training to 100%"),
        ({"name": "совсем другие слова"}, "'name' has jumped from .*unseen words"),
    ],
)
def test_an_input_that_jumped(change, told, command, quick_run, rows, as_file, tmp_path):
    wrong, out = as_file(rows.assign(**change)), tmp_path / "out.csv"
    arguments = "predict", quick_run.place, wrong, "--out", out

    assert "has jumped" in command(*arguments, "--strict").message
    assert not out.exists()
    assert "Warning: " in command(*arguments).err
    assert len(pd.read_csv(out)) == len(rows)
    assert len(quick_run.evaluate(wrong).warnings) == 1
    with pytest.raises(InputError, match=told):
        quick_run.predict(rows.assign(**change), strict=True)


def test_ordinary_rows_raise_no_alarm_and_odd_cells_are_counted(
    command, quick_run, rows, as_file, tmp_path
):
    odd = rows.astype({"item_condition_id": object})
    odd.iloc[:3, odd.columns.get_loc("item_condition_id")] = ["abc", "1E+033", ""]
    told = command(
        "predict", quick_run.place, as_file(odd), "--out", tmp_path / "o.csv", "--strict"
    )

    assert told.status == 0
    assert "'item_condition_id' is unseen in 2 of" in told.err
    assert "'item_condition_id' is missing in 1 of" in told.err
    for start in range(0, 60, 3):
        assert len(quick_run.predict(rows[start : start + 3], strict=True)) == 3
