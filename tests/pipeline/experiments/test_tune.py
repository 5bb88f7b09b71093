"""Searching settings, and keeping the rows of the final score out of it."""

import json
import re
import tomllib

import numpy as np
import pandas as pd
import pytest
import tomli_w
from pydantic import TypeAdapter

import shardfit
from shardfit import InputError, blend, tune
from shardfit.models import penalised
from shardfit.models.registry import AnyModel
from shardfit.recipes.file import read_recipe
from shardfit.recipes.tuning import Range, Tune
from shardfit.training.first_fold import ON_FIRST_FOLD, OTHER_SPLIT
from shardfit.tuning import trials
from shardfit.tuning.ranges import DEFAULT_RANGES
from shardfit.tuning.search import Search
from shardfit.tuning.trials import Outcome, Round

ALPHAS = {"search": "grid", "ranges": {"ridge": {"alpha": [0.001, 2.0, 30.0]}}}


@pytest.fixture(scope="module")
def tuned(client, listings, ridge_recipe, tmp_path_factory):
    """The folder where a ridge with far too high a penalty was tuned, and the result."""
    folder = tmp_path_factory.mktemp("tuned")
    recipe = ridge_recipe(1000.0, validation={"folds": 4}, tune=ALPHAS)
    recipe["models"]["other"] = {"kind": "sgd", "inputs": ["text"]}
    (folder / "given.toml").write_text(f"# Mine.\n{tomli_w.dumps(recipe)}")
    options = {"preset": "fast", "client": client, "quiet": True}
    files = {"recipe": folder / "given.toml", "out": folder / "tuned.toml"}
    return folder, tune(listings.train, **files, **options)


def test_the_winner_is_written_and_all_else_is_kept(tuned):
    folder, result = tuned
    given, written = (tomllib.loads((folder / f"{n}.toml").read_text()) for n in ("given", "tuned"))

    assert result.winners == {"ridge": {"alpha": 2.0}}
    assert result.score < result.untuned_score - 0.02
    assert read_recipe(folder / "tuned.toml").tuned == result
    given["models"]["ridge"]["alpha"] = 2.0
    assert written == given | {"tuned": written["tuned"]}
    assert (folder / "tuned.toml").read_text().startswith("# Mine.\n")


def test_training_loss_rises_with_the_penalty_and_lies_under_validation_loss(tuned):
    by_penalty = sorted(tuned[1].trials, key=lambda trial: trial.settings["alpha"])

    assert [trial.settings["alpha"] for trial in by_penalty] == [0.001, 2, 30, 1000]
    assert np.all(np.diff([trial.training for trial in by_penalty]) > 0)
    assert by_penalty[0].training < by_penalty[0].validation / 2


def test_runs_and_blends_of_a_tuned_recipe_score_only_rows_that_chose_nothing(
    tuned, listings, on_cluster, held_out, rmsle
):
    folder, result = tuned
    given, run = (
        shardfit.train(
            listings.train, recipe=folder / f"{n}.toml", out=folder / n, preset="fast", **on_cluster
        )
        for n in ("given", "tuned")
    )
    both = blend([given, run], out=folder / "both", **on_cluster)

    assert "fit ridge" in run.results.reused
    assert run.results.score == result.score
    assert ON_FIRST_FOLD not in given.results.notes
    for each, model in [(run, "ridge"), (both, "given")]:
        first, member = (held_out(each, name).query("fold == 0") for name in ("blend", model))
        assert each.results.rows["held_out"] == len(first) == result.rows < len(held_out(each)) / 3
        assert each.results.score == pytest.approx(rmsle(first.target, first.prediction))
        score = each.results.models[model].score
        assert score == pytest.approx(rmsle(member.target, member.prediction))
        assert ON_FIRST_FOLD in each.results.notes


def test_another_split_of_a_tuned_recipe_is_warned_of(tuned, train, listings):
    recipe = tomllib.loads((tuned[0] / "tuned.toml").read_text()) | {"validation": {"holdout": 0.4}}

    assert OTHER_SPLIT in train(listings.train, recipe, preset="fast").results.notes


def test_no_trial_depends_on_the_rows_of_the_final_score(
    quick_run, quick_recipe, held_out, listings, as_file, on_cluster, tmp_path
):
    """The trees stack on a ridge and on encodings, which must not have seen those rows either."""
    recipe = quick_recipe(
        presets={"fast": ["trees"]},
        tune={"search": "random", "trials": 2, "ranges": {"trees": {}}},
    )
    recipe["models"]["trees"] |= {"rounds": 3, "inputs": ["ridge", "numbers"]}
    table = pd.read_csv(listings.train, sep="\t", keep_default_na=False)
    spoiled = table.copy()
    spoiled.loc[held_out(quick_run).row, "price"] += 500
    options = {"recipe": recipe, "preset": "fast", **on_cluster}
    honest, other = (
        tune(as_file(each), out=tmp_path / f"{at}.toml", **options)
        for at, each in enumerate([table, spoiled])
    )

    assert len(honest.trials) == 2
    assert honest.trials == other.trials
    assert other.score > 2 * honest.score


def test_a_penalty_path_is_one_fit_and_scores_as_each_penalty_alone(
    tuned, listings, ridge_recipe, on_cluster, tmp_path, monkeypatch
):
    fits, fit_in_lanes = [], penalised.fit_in_lanes

    def counted(fit, problems, *rest):
        fits.append({round(problem.penalty_scale, 6) for problem in problems})
        fit_in_lanes(fit, problems, *rest)

    monkeypatch.setattr(penalised, "fit_in_lanes", counted)
    two = {"search": "grid", "ranges": {"ridge": {"alpha": [3.0]}}}
    recipe = ridge_recipe(30.0, validation={"folds": 4}, tune=two)
    cache = tuned[0] / ".shardfit-cache"
    result = tune(listings.train, recipe=recipe, out=tmp_path / "t", cache=cache, **on_cluster)

    assert fits == [{1}, {1, 0.1}, {1}]  # as given, the path, the winner
    as_lane = next(trial for trial in tuned[1].trials if trial.settings == {"alpha": 30})
    assert result.trials[0].validation == pytest.approx(as_lane.validation, abs=1e-4)


def test_an_interrupted_search_repeats_no_finished_round(
    tuned, listings, ridge_recipe, command, client, tmp_path, monkeypatch
):
    ranges = {"ridge": {"inputs": {"labels": {"low": 0.2, "high": 2}}}}
    search = {"search": "random", "trials": 3, "side_by_side": 1, "ranges": ranges}
    recipe = ridge_recipe(validation={"folds": 4}, tune=search)
    (tmp_path / "given.toml").write_text(tomli_w.dumps(recipe))
    tried, path = [], trials.Bench._path

    def interrupted_once(bench, name, models, *rest):
        tried.append(models[0].inputs["labels"])
        if len(tried) == 3:
            raise KeyboardInterrupt
        return path(bench, name, models, *rest)

    monkeypatch.setattr(trials.Bench, "_path", interrupted_once)
    files = "--recipe", tmp_path / "given.toml", "--out", tmp_path / "tuned.toml"
    where = "--cache", tuned[0] / ".shardfit-cache", "--scheduler", client.scheduler.address

    assert command("tune", listings.train, *files, *where).status == 130
    assert not (tmp_path / "tuned.toml").exists()
    printed = json.loads(command("tune", listings.train, *files, *where, "--json").out)
    assert len(tried) == 4
    assert [trial["settings"]["inputs.labels"] for trial in printed["trials"]] == tried[:3]
    scales = read_recipe(tmp_path / "tuned.toml").models["ridge"].inputs
    assert scales == {"text": 1, "labels": printed["winners"]["ridge"]["inputs.labels"]}
    assert "exists" in command("tune", listings.train, *files, *where).message


class TestSearch:
    """On a made-up score that is least at a rate of 0.01, where a round takes a second."""

    @pytest.fixture
    def search(self, quick_recipe):
        def try_out(models, preview):
            losses = [np.log(model.rate / 0.01) ** 2 for model in models]
            fails = Outcome(failure="It diverged.")
            return Round([Outcome(0, loss) if loss < 16 else fails for loss in losses], 1.0)

        def search(searched=None, seconds=np.inf, **tune):
            ranges = {"rate": searched or Range(low=1e-3, high=1, log=True)}
            return Search("sgd", ranges, read_recipe(quick_recipe(tune=tune)), try_out).run(seconds)

        return search

    def test_an_adaptive_one_prunes_and_closes_in(self, search):
        found = search(trials=32)

        assert len(found) == 32
        assert {trial.state for trial in found} >= {"done", "pruned"}
        assert [t.settings["rate"] for t in found if t.won] == [pytest.approx(0.01, rel=0.15)]
        assert found == search(trials=32)

    def test_it_stops_when_its_time_is_up(self, search):
        assert len(search(seconds=2.5, search="random", side_by_side=3)) == 9

    @pytest.mark.parametrize("kind", ["grid", "random", "adaptive"])
    def test_few_values_are_each_tried_once_and_the_recipes_own_can_win(self, search, kind):
        found = search(Range(values=(0.1, 0.02, 0.9)), search=kind)

        assert sorted((t.settings["rate"], t.won) for t in found) == [
            (0.02, True),
            (0.1, False),
            (0.9, False),
        ]
        assert [t.settings["rate"] for t in found if t.state == "failed"] == [0.9]


@pytest.mark.parametrize(
    ("ranges", "message"),
    [
        ({"rigde": {}}, "tune.ranges.rigde: There is no model 'rigde'"),
        ({"ridge": {"alfa": [1]}}, "tune.ranges.ridge.alfa: There is no such setting"),
        ({"ridge": {"alpha": [1, -2]}}, "tune.ranges.ridge.alpha: Input should be greater than 0"),
        ({"trees": {"depth": {"low": 1.5, "high": 3}}}, "tune.ranges.trees.depth"),
        ({"ridge": {"alpha": {"low": 3, "high": 1}}}, "3 is not under 1"),
        ({"term_encodings": {}}, "has no score"),
    ],
)
def test_a_bad_range_is_named(quick_recipe, ranges, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_recipe(quick_recipe(tune={"ranges": ranges}))


def test_every_default_range_suits_its_kind():
    model = TypeAdapter(AnyModel).validate_python
    Tune(ranges=DEFAULT_RANGES).check(
        {kind: model({"kind": kind, "inputs": ["text"]}) for kind in DEFAULT_RANGES}
    )
