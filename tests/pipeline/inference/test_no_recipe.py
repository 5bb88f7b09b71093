import json

import numpy as np
import pandas as pd
import pytest

import shardfit


def test_junk_prices_and_copies_leave_a_score_that_holds(
    command, client, classifieds, as_file, tmp_path, held_out, rmsle
):
    ads = classifieds(500)
    frame = pd.concat([ads, ads.assign(title="B" + ads.title)], ignore_index=True)
    frame["amount"] = [f"${amount:,.0f}" for amount in frame.amount]
    for start, junk in enumerate(["POA", "", "0", "9999999"]):
        frame.loc[start::25, "amount"] = junk
    fresh = classifieds(500, seed=1)
    to_predict = fresh.drop(columns="amount").rename(columns={"title": "ref"})
    finished = command(
        *("train", as_file(frame), "--target", "amount", "--ignore", "description", "--folds", 3),
        *("--out", tmp_path / "run", "--predict", as_file(to_predict), "--json"),
        *("--scheduler", client.scheduler.address),
    )
    results = json.loads(finished.out)
    assert "Text: 'id', 'date'." in finished.err
    assert (results["metric"], results["validation"]) == ("rmsle", "3 folds")
    assert (results["rows"]["set_aside"], results["rows"]["filtered"]) == (80, 80)

    folds = held_out(shardfit.load(tmp_path / "run"))
    assert folds.groupby(folds.id.str.lstrip("B")).fold.nunique().max() == 1
    submission = pd.read_csv(tmp_path / "run" / "submission.csv")
    assert submission.ref.tolist() == fresh.title.tolist()
    assert rmsle(fresh.amount, submission.amount) == pytest.approx(results["score"], abs=0.04)
    assert results["score"] < results["baseline"] / 4


def test_twenty_rows_are_enough(train, classifieds):
    frame = classifieds(20)
    run = train(frame, None, target="amount", preset="fast")
    assert np.isfinite(run.predict(frame)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "Give either --target"),
        (["--target", "amount", "--folds", 1], "--folds: Input should be greater than or equal"),
        (["--target", "amount", "--sample", 2], "--sample must be a share"),
        (["--target", "amount", "--where", "id = 3"], "--where: 'id = 3' is not a condition"),
        (["--target", "amount", "--where", "id > 2026-02-30"], "2026-02-30 is not a date"),
        (["--target", "amount", "--where", "dat > 3"], "Did you mean 'date'"),
        (["--target", "amount", "--where", "category > 9"], "meets category > 9"),
    ],
)
def test_a_bad_option_is_named(command, classifieds, as_file, tmp_path, options, message):
    finished = command("train", as_file(classifieds(50)), "--out", tmp_path / "run", *options)
    assert message in finished.message
