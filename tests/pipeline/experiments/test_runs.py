"""Listing, comparing and reproducing runs."""

import json
import shutil
import subprocess

import numpy as np
import pytest

import shardfit
from shardfit.training.provenance import git_state


def git(*arguments):
    identity = "-c", "user.name=A", "-c", "user.email=a@example.org", "-c", "commit.gpgsign=false"
    return subprocess.check_output(["git", *identity, *arguments], text=True).strip()


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed.")
def test_runs_are_listed_and_compared_with_their_commits(
    listings, ridge_recipe, on_cluster, command, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    assert git_state() is None
    git("init", "-q")
    assert git_state() is None
    (tmp_path / "notes").write_text("first")
    git("add", "notes")
    git("commit", "-qm", "Start")
    first = shardfit.train(listings.train, recipe=ridge_recipe(), out="runs/a", **on_cluster)
    (tmp_path / "notes").write_text("second")
    shardfit.train(listings.train, recipe=ridge_recipe(9.0), out="runs/b", **on_cluster)
    (tmp_path / "runs/broken").mkdir()
    (tmp_path / "runs/broken/run.json").write_text("{")

    finished = command("runs", "--json")
    a, b = json.loads(finished.out)["runs"]
    assert "broken is damaged" in finished.err
    assert (a["run"], a["score"]) == (str(first.place), first.results.score)
    assert a["git"] == {"commit": git("rev-parse", "HEAD"), "dirty": False}
    assert b["git"] == a["git"] | {"dirty": True}
    assert a["data_fingerprint"] == b["data_fingerprint"]
    assert a["recipe"] != b["recipe"]
    assert f"{b['git']['commit'][:8]} dirty" in command("runs", "runs").out

    compared = "runs", "runs/a", "--against", "runs/b"
    differences = json.loads(command(*compared, "--json").out)["differences"]
    assert set(differences) == {"score", "scores.ridge", "recipe.models.ridge.alpha", "git.dirty"}
    assert differences["recipe.models.ridge.alpha"] == [3, 9]
    assert "recipe.models.ridge.alpha" in command(*compared).out
    assert "There is no folder" in command("runs", "elsewhere").message


def test_the_stored_recipe_reproduces_a_run_on_other_workers(
    train, listings, quick_recipe, held_out
):
    """Small blocks spread every pass over several tasks, and the trees over all the workers."""
    recipe = quick_recipe(sizes={"block_rows": 300})
    recipe["models"]["ridge"]["tolerance"] = 0.02
    recipe["models"]["trees"] |= {"one_task_rows": 0, "rounds": 10}
    first = train(listings.train, recipe, seed=7)
    again = train(listings.train, f"{first.place}/recipe.toml", workers=2)

    assert again.manifest.design.recipe.seed == 7
    assert not again.results.reused
    for name in ("ridge", "sgd", "nets"):
        assert held_out(again, name).equals(held_out(first, name))
    trees = [np.log1p(held_out(run, "trees").prediction) for run in (first, again)]
    assert np.sqrt(np.mean((trees[0] - trees[1]) ** 2)) < 0.2 * first.results.models["trees"].score
    scores = [run.results.models["trees"].score for run in (first, again)]
    assert scores[0] == pytest.approx(scores[1], rel=0.01)
