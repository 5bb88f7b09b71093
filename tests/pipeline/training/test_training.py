"""What has to hold of a whole job, on a cluster of real processes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shardfit
from shardfit import InputError, synthetic
from shardfit.features.featurizer import Featurizer
from shardfit.features.sparse import side_by_side
from shardfit.prepare.step import clean
from shardfit.tables.memory import from_memory

MERCARI = Path(__file__).parents[3] / "conf" / "mercari.toml"
PREDICTING = "ridge", "sgd", "nets", "trees"


@pytest.fixture(scope="module")
def fresh():
    return synthetic.listings(1_500, seed=1, first_id=100_000).query("price > 0")


def features_of(run, frame):
    recipe = run.manifest.design.recipe
    table = clean(from_memory(frame, recipe.columns("predict"), recipe.read), recipe.clean)
    views = Featurizer(recipe.used_features, run.place / "model")(table)
    return side_by_side(list(views.values()))


def assert_same_fit(run, other, fresh, held_out):
    left, right = features_of(run, fresh), features_of(other, fresh)
    assert left.shape == right.shape
    assert abs(left - right).max() < 1e-6
    for name in PREDICTING:
        ours, theirs = held_out(run, name), held_out(other, name)
        assert_array_equal(ours["id"], theirs["id"])
        assert_allclose(ours["prediction"], theirs["prediction"], rtol=1e-4, err_msg=name)
    assert_allclose(run.predict(fresh), other.predict(fresh), rtol=1e-4)


def test_seven_partitions_give_what_one_does(
    train, quick_recipe, quick_run, fresh, held_out, tmp_path
):
    rows = synthetic.listings(4_000)
    (tmp_path / "parts").mkdir()
    for number, part in enumerate(np.array_split(np.arange(len(rows)), 7)):
        rows.iloc[part].to_csv(tmp_path / "parts" / f"{number}.csv", index=False)
    # Files above a partition's size are read apart, and these are too small to be cut in two.
    size = min(file.stat().st_size for file in (tmp_path / "parts").iterdir())
    recipe = quick_recipe(sizes={"partition_bytes": size})
    run = train(tmp_path / "parts", recipe, cache=tmp_path / "cache")

    assert len(list(tmp_path.glob("cache/ingest.*/*.arrow"))) >= 7
    assert_same_fit(run, quick_run, fresh, held_out)


def test_one_worker_gives_what_four_do(train, listings, quick_recipe, fresh, held_out):
    recipe = quick_recipe(sizes={"partition_bytes": "200kB", "block_rows": 300})
    one, four = (train(listings.train, recipe, workers=workers) for workers in (1, 4))
    assert_same_fit(one, four, fresh, held_out)


def test_a_file_sorted_by_price_scores_like_a_shuffled_one(
    train, quick_recipe, quick_run, fresh, rmsle
):
    rows = synthetic.listings(4_000).sort_values("price")
    run = train(rows, quick_recipe(sizes={"partition_bytes": "100kB"}))

    for name in PREDICTING:
        expected = quick_run.results.models[name].score
        assert run.results.models[name].score == pytest.approx(expected, abs=0.01), name
    scores = [rmsle(fresh["price"], each.predict(fresh)) for each in (run, quick_run)]
    assert scores[0] == pytest.approx(scores[1], abs=0.005)


@pytest.mark.parametrize("validation", [{"holdout": 0.3}, {"folds": 3}], ids=str)
def test_shuffled_targets_score_no_better_than_the_mean(train, quick_recipe, validation):
    rows = synthetic.listings(4_000)
    rows["price"] = np.random.default_rng(0).permutation(rows["price"])
    results = train(rows, quick_recipe(validation=validation)).results

    for name in PREDICTING:
        assert results.models[name].score > 0.995 * results.baseline, name
    assert results.score == pytest.approx(results.baseline, rel=0.005)


def test_with_thousands_of_rare_categories_the_score_holds_on_fresh_rows(train, as_file):
    random = np.random.default_rng(0)
    effects = random.normal(0, 1, 4_000)

    def draw(rows):
        seller = random.integers(len(effects), size=rows)
        return pd.DataFrame(
            {"id": range(rows), "seller": seller, "y": effects[seller] + random.normal(0, 1, rows)}
        )

    recipe = {
        "target": "y",
        "id": "id",
        "validation": {"holdout": 0.4},
        "features": {"sellers": {"kind": "categories", "columns": "seller", "min_rows": 1}},
        "models": {
            "means": {"kind": "category_encoding", "inputs": ["sellers"], "smoothing": 0.1},
            "trees": {"kind": "trees", "inputs": ["means"], "rounds": 40, "depth": 3},
        },
    }
    run = train(draw(15_000), recipe)
    on_fresh_rows = run.evaluate(as_file(draw(15_000)), quiet=True).score

    assert run.results.score == pytest.approx(on_fresh_rows, rel=0.025)
    # Cross-fitted trees get 0.85 of the baseline. Trees that had seen each row's own target in its
    # encoding would trust the encoding too much, and get 0.87.
    assert run.results.models["trees"].score < 0.858 * run.results.baseline
    assert on_fresh_rows > 1


def test_every_prediction_belongs_to_its_own_id(train, held_out, client, as_file, tmp_path):
    random = np.random.default_rng(0)

    def draw(rows, prefix):
        level = random.integers(30, size=rows)
        ids = [f"{prefix}{number:05}" for number in random.permutation(rows)]
        return pd.DataFrame({"id": ids, "level": level, "y": 10.0 * level})

    recipe = {
        "target": "y",
        "id": "id",
        "keep": "level != 7",
        "validation": {"folds": 3},
        "sizes": {"partition_bytes": "8kB", "block_rows": 400},
        "features": {"levels": {"kind": "categories", "columns": "level"}},
        "models": {"ridge": {"kind": "ridge", "inputs": ["levels"], "alpha": 1e-3}},
    }
    rows, new = draw(3_000, "a"), draw(2_000, "00").query("level != 7")
    run = train(rows, recipe, predict=as_file(new))

    kept = rows.query("level != 7")
    for model in ("ridge", "blend"):
        stored = held_out(run, model)
        assert_array_equal(stored["row"], kept.index)
        assert_array_equal(stored["id"], kept["id"])
        assert_array_equal(stored["target"], kept["y"])
        assert_allclose(stored["prediction"], kept["y"], atol=0.5)
    run.write_predictions(as_file(new), tmp_path / "here.csv", quiet=True)
    run.write_predictions(as_file(new), tmp_path / "there.csv", quiet=True, client=client)
    for file in (f"{run.place}/submission.csv", tmp_path / "here.csv", tmp_path / "there.csv"):
        written = pd.read_csv(file, dtype={"id": str})
        assert_array_equal(written["id"], new["id"])
        assert_allclose(written["y"], new["y"], atol=0.5)


def test_the_rows_of_a_group_stay_in_one_fold(train, quick_recipe, held_out):
    rows = synthetic.listings(600).query("price > 0").reset_index(drop=True)
    rows["seller"] = np.arange(len(rows)) % 40
    run = train(rows, quick_recipe(validation={"folds": 4, "group": "seller"}), preset="fast")

    folds = held_out(run)["fold"]
    assert set(folds) == {0, 1, 2, 3}
    assert (folds.groupby(rows["seller"]).nunique() == 1).all()
    assert len(run.predict(rows.drop(columns="seller"))) == len(rows)


def test_without_ids_copies_of_a_row_stay_in_one_fold(train, quick_recipe, held_out):
    once = synthetic.listings(300).query("price > 0").drop(columns="train_id")
    run = train(pd.concat([once, once]), quick_recipe(validation={"folds": 3}), preset="fast")

    stored = held_out(run)
    assert "id" not in stored
    assert_array_equal(stored["fold"][: len(once)], stored["fold"][len(once) :])


def test_the_seed_changes_the_nets_and_not_the_split(
    train, listings, quick_recipe, quick_run, held_out
):
    run = train(listings.train, quick_recipe(presets={"fast": ["nets"]}), preset="fast", seed=5)
    ours, theirs = held_out(run, "nets"), held_out(quick_run, "nets")
    assert_array_equal(ours["id"], theirs["id"])
    assert not np.allclose(ours["prediction"], theirs["prediction"], rtol=1e-3)


def test_a_changed_model_is_refitted_with_what_stacks_on_it(
    train, listings, quick_recipe, quick_run
):
    recipe = quick_recipe()
    recipe["models"]["ridge"]["alpha"] = 30
    cache = f"{quick_run.place.parent}/.shardfit-cache"
    results = train(listings.train, recipe, cache=cache).results

    kept = ["fit sgd", "fit nets", "fit label_encodings", "fit term_encodings"]
    assert set(results.reused) == {"ingest", "prepare", "featurize", *kept}
    for name in ("ridge", "trees"):
        assert results.models[name].score != quick_run.results.models[name].score


class TestTinyTables:
    def test_twenty_rows_train_every_model(self, train, quick_recipe, fresh):
        rows = synthetic.listings(20)
        run = train(rows, quick_recipe(validation={}))

        assert run.results.validation == "5 folds"
        assert run.results.rows["held_out"] == 20
        assert (
            run.predict(fresh).between(rows["price"].min() - 1e-6, rows["price"].max() + 1e-6).all()
        )

    def test_the_filter_may_empty_a_partition(self, train, quick_recipe, as_file):
        rows = synthetic.listings(600).query("price > 0").reset_index(drop=True)
        rows.loc[:299, "price"] = 0
        run = train(rows, quick_recipe(sizes={"partition_bytes": "20kB"}), preset="fast")

        assert run.results.rows["filtered"] == 300
        assert run.results.rows["used"] == len(rows) - 300
        evaluation = run.evaluate(as_file(rows), quiet=True)
        assert (evaluation.rows, evaluation.filtered) == (len(rows) - 300, 300)

    def test_three_validation_rows_give_a_sound_blend(self, train, quick_recipe, fresh, rmsle):
        validation = {"holdout": 0.004, "seed": 0}
        run = train(synthetic.listings(1_000), quick_recipe(validation=validation))

        assert run.results.rows["held_out"] == 3
        assert np.isfinite(run.results.score)
        assert rmsle(fresh["price"], run.predict(fresh)) < 1.1 * np.log1p(fresh["price"]).std()

    def test_a_holdout_that_gets_no_row_is_told_as_that(self, train, quick_recipe):
        with pytest.raises(InputError, match=r"validation\.holdout"):
            train(synthetic.listings(30), quick_recipe(validation={"holdout": 0.0001}))

    @pytest.mark.parametrize(
        ("change", "message"),
        [
            (lambda rows: rows.assign(price=12.5), "'price' is 12.5 in every training row"),
            (lambda rows: rows.head(9), "has 9 usable rows"),
            (lambda rows: rows.head(0), "has no rows"),
            (lambda rows: rows.assign(price=0), "No row of .* meets price > 0"),
            (lambda rows: rows.assign(train_id=1), "too few distinct values of 'train_id'"),
        ],
        ids=["constant target", "nine rows", "header alone", "all filtered", "one id"],
    )
    def test_nothing_to_learn_from(self, train, quick_recipe, tmp_path, change, message):
        with pytest.raises(InputError, match=message):
            train(change(synthetic.listings(50)), quick_recipe(), out=tmp_path / "run")
        assert not (tmp_path / "run").exists()


def test_fast_reaches_its_target_on_real_listings(real_data, client, tmp_path):
    files = real_data / "mercari"
    options = {"recipe": MERCARI, "preset": "fast", "client": client, "quiet": True}
    run = shardfit.train(files / "train.tsv", out=tmp_path / "run", **options)
    evaluation = run.evaluate(files / "valid.tsv", quiet=True)

    assert run.results.rows["read"] == 79_678
    assert evaluation.rows + evaluation.filtered == 13_125
    assert evaluation.score <= 0.472
