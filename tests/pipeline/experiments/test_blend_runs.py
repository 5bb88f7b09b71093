"""Blending finished runs."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import shardfit
from shardfit import InputError, blend

# Other steps, other columns, other blocks, and a number where the quick recipe reads a category.
OTHER = {
    "clean": [{"step": "length", "column": "item_description", "into": "name_length"}],
    "sizes": {"block_rows": 500},
    "features": {
        "text": {"kind": "words", "columns": ["name"]},
        "labels": {"kind": "numbers", "columns": ["item_condition_id", "name_length"]},
    },
}


@pytest.fixture(scope="module")
def other_run(train, listings, ridge_recipe):
    return train(listings.train, ridge_recipe(**OTHER))


@pytest.fixture(scope="module")
def averaged(client, quick_run, other_run, tmp_path_factory):
    """The mean of two runs that have since been deleted."""
    folder = tmp_path_factory.mktemp("averaged")
    members = [
        shutil.copytree(run.place.url, folder / name)
        for name, run in {"1st try": other_run, "blend": quick_run}.items()
    ]
    blend(members, out=folder / "mean", mean=True, client=client, quiet=True)
    for member in [*members, folder / ".shardfit-cache"]:
        shutil.rmtree(member)
    return shardfit.load(folder / "mean")


def log_mean(*predictions):
    return np.expm1(np.mean(np.log1p(predictions), axis=0))


def test_held_out_predictions_are_aligned_by_row(averaged, quick_run, other_run, held_out, rmsle):
    first, second, blended = map(held_out, (quick_run, other_run, averaged))

    assert list(averaged.results.models) == ["run-1st_try", "blend-2"]
    pd.testing.assert_frame_equal(held_out(averaged, "blend-2"), first)
    np.testing.assert_allclose(blended.prediction, log_mean(first.prediction, second.prediction))
    assert averaged.results.score == pytest.approx(rmsle(blended.target, blended.prediction))


def test_it_predicts_and_evaluates_without_its_members(
    averaged, quick_run, other_run, listings, rmsle
):
    table = pd.read_csv(listings.valid, sep="\t", keep_default_na=False)
    expected = log_mean(*(run.predict(listings.valid) for run in (quick_run, other_run)))
    priced = table.price > 0

    np.testing.assert_allclose(averaged.predict(listings.valid), expected, rtol=1e-5)
    np.testing.assert_allclose(averaged.predict(table.iloc[7].to_dict()), expected[7], rtol=1e-5)
    assert averaged.predict(table[:0]).empty
    ranged = averaged.predict(table, interval=0.8)
    assert 0.74 < table.price.between(ranged.price_lower, ranged.price_upper).mean() < 0.86
    score = averaged.evaluate(listings.valid, quiet=True).score
    assert score == pytest.approx(rmsle(table.price[priced], expected[priced]))


def test_a_blend_is_blended_again_by_fitted_weights(
    averaged, quick_run, other_run, listings, command, client, tmp_path
):
    where = "--out", tmp_path / "again", "--scheduler", client.scheduler.address
    printed = json.loads(command("blend", averaged.place, other_run.place, *where, "--json").out)
    again = shardfit.load(tmp_path / "again")

    assert printed["models"]["mean"]["weight"] > 0.9 > 0.1 > printed["models"]["run"]["weight"]
    assert printed["score"] < averaged.results.score
    assert np.corrcoef(again.predict(listings.test), averaged.predict(listings.test))[0, 1] > 0.97
    with pytest.raises(InputError, match="recipe of a blend"):
        shardfit.train(listings.train, recipe=tmp_path / "again/recipe.toml", out=tmp_path / "no")


def test_classes_and_changed_side_tables(on_cluster, tmp_path):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"shop": random.integers(0, 20, 300), "x": random.normal(size=300)})
    rows["kind"] = np.where(rows.x + rows.shop / 5 > 2, "a", "b")
    rows.to_csv(tmp_path / "rows.csv", index_label="number")
    shops = pd.DataFrame({"shop": range(20), "size": range(20)})
    shops.to_csv(tmp_path / "shops.csv", index=False)
    plain = {
        "target": "kind",
        "metric": "log_loss",
        "id": "number",
        "validation": {"holdout": 0.3},
        "features": {"numbers": {"kind": "numbers", "columns": ["x"]}},
        "models": {"logistic": {"kind": "logistic", "inputs": ["numbers"]}},
    }
    joined = plain | {
        "tables": {"shops": {"file": "shops.csv", "key": "shop"}},
        "clean": [{"step": "join_table", "table": "shops", "on": "shop", "numbers": ["size"]}],
        "features": {"numbers": {"kind": "numbers", "columns": ["x", "size"]}},
    }
    runs = [
        shardfit.train(tmp_path / "rows.csv", recipe=recipe, out=tmp_path / name, **on_cluster)
        for name, recipe in {"plain": plain, "joined": joined}.items()
    ]
    both = blend(runs, out=tmp_path / "both", mean=True, **on_cluster)
    before = both.predict(tmp_path / "rows.csv")
    shops.assign(size=0).to_csv(tmp_path / "shops.csv", index=False)
    first, second, after = (run.predict(tmp_path / "rows.csv") for run in (*runs, both))

    np.testing.assert_allclose(after, (first + second) / 2, atol=1e-5)
    assert (after - before).abs().max().max() > 0.2
    assert both.results.classes.labels == ["a", "b"]


@pytest.mark.parametrize(
    ("changed", "reason"),
    [
        ({"validation": {"holdout": 0.2, "seed": 1}}, "folds differ. Only one of them held out"),
        ({"keep": ["price > 10"]}, "numbers of rows differ"),
        ({"metric": "mae"}, "metrics differ, 'rmsle' and 'mae'"),
        ({}, r"targets differ. Row \d+ has the target"),
    ],
)
def test_runs_that_dont_match_are_refused(
    other_run, train, listings, ridge_recipe, on_cluster, tmp_path, changed, reason
):
    table = pd.read_csv(listings.train, sep="\t", keep_default_na=False)
    data = listings.train if changed else table.assign(price=2 * table.price)
    unlike = train(data, ridge_recipe(**changed))

    with pytest.raises(InputError, match=reason):
        blend([other_run, unlike], out=tmp_path / "blend", **on_cluster)
    assert not (tmp_path / "blend").exists()


def test_it_takes_two_different_runs_and_changes_neither(quick_run, other_run, tmp_path):
    with pytest.raises(InputError, match="at least two"):
        blend([quick_run], out=tmp_path / "blend")
    with pytest.raises(InputError, match="given twice"):
        blend([quick_run, quick_run], out=tmp_path / "blend")
    with pytest.raises(InputError, match="can't be inside"):
        blend([quick_run, other_run], out=f"{other_run.place}/blend")
