from dataclasses import replace
from shutil import copytree

import numpy as np
import pytest

from shardfit.recipes.tuning import Trial, Tuned
from shardfit.report import scores
from shardfit.report.page import render
from shardfit.report.run_page import write_report
from shardfit.run_folder import REPORT, ClassResults
from shardfit.storage.place import Place


@pytest.fixture
def report(planted_run, page):
    return page(planted_run.place / REPORT)


def percent(text):
    return float(text.rstrip("%"))


def test_scores_are_the_runs_own(report, planted_run):
    results = planted_run.results
    shown = {row[0]: row for row in report.rows("Scores and weights")}
    assert float(shown["baseline"][2]) == pytest.approx(results.baseline, rel=1e-3)
    assert float(shown["blend"][2]) == pytest.approx(results.score, rel=1e-3)
    assert float(shown["ridge"][3]) == pytest.approx(results.models["ridge"].weight, abs=0.005)


def test_the_correlation_is_that_of_the_held_out_predictions(report, planted_run, held_out):
    logged = [np.log1p(held_out(planted_run, name)["prediction"]) for name in ("ridge", "weak")]
    written = report.glyphs("How alike the models are")[1]["text"]
    assert float(written[1]) == pytest.approx(np.corrcoef(logged)[0, 1], abs=1e-3)


def test_planted_effects_are_named_and_sized(report):
    up, down = (report.rows(f"Words that {verb} predictions")[0] for verb in ("raise", "lower"))
    assert (up[0], down[0]) == ("gold", "broken")
    # Rows have length 1, so some of the planted 200% acts by shrinking the other words.
    assert 150 < percent(up[-1]) < 220
    assert percent(down[-1]) == pytest.approx(-50, abs=5)
    dearest = report.rows("Categories and items that raise predictions")[0]
    assert dearest[0] == "<b>shop</b> = </script><img src=x>"
    size = report.rows("Numbers that raise predictions")[0]
    assert (size[0], percent(size[-1])) == ("$$size$$", pytest.approx(22, abs=3))


def test_error_by_category_matches_the_predictions(report, planted_run, planted, held_out, rmsle):
    held, shops = held_out(planted_run), planted["<b>shop</b>"]
    rows = report.rows("Error by <b>shop</b>")
    assert len(rows) == 4
    for shop, count, *_, error in rows:
        own = held[shops == shop]
        assert int(count) == len(own)
        assert float(error) == pytest.approx(rmsle(own["target"], own["prediction"]), rel=1e-3)
    assert sum(int(row[1]) for row in report.rows("Error by band of price")) == len(planted)


def test_the_worst_prediction_comes_with_its_row(report):
    identity, fields, actual, _ = report.rows("The worst predictions")[0]
    assert (identity, actual) == ("item-7", "90,000")
    assert "title </script><img src=x> mislabelled" in fields


def test_stages_have_time_and_memory(report, planted_run):
    rows = report.rows("Time and memory by stage")
    assert [row[0] for row in rows] == list(planted_run.results.seconds)
    assert 30 < float(rows[-1][2].removesuffix(" MB").replace(",", "")) < 2_000


def test_without_a_linear_model_effects_are_told_as_associations(
    train, planted, planted_recipe, page
):
    models = {"tree": {"kind": "decision_tree", "inputs": ["words", "numbers"], "depth": 4}}
    report = page(train(planted, planted_recipe | {"models": models}).place / REPORT)
    assert "no linear model" in report.section("What moves predictions")
    assert report.rows("Words that go with higher predictions")[0][0] == "gold"
    assert report.rows("Words that go with lower predictions")[0][0] == "broken"
    assert 10 < percent(report.rows("Numbers that go with higher predictions")[0][-1]) < 30


def test_classes(class_run, page, held_out):
    report, classes = page(class_run.place / REPORT), class_run.results.classes
    counts = report.glyphs("Confusion matrix")[1]["text"]
    assert list(map(int, counts)) == np.ravel(classes.confusion).tolist()
    losses = {row[0]: float(row[3]) for row in report.rows("Loss by class")}
    assert losses == pytest.approx(dict(zip(classes.labels, classes.losses, strict=True)), rel=1e-3)
    calibration = report.glyphs("Calibration")[1]
    likeliest = held_out(class_run).filter(like="prediction").max(axis=1)
    assert np.mean(calibration["x"]) == pytest.approx(100 * likeliest.mean(), abs=0.5)
    assert report.rows("Numbers that raise predictions")[0][2] == "</script><img src=x>"


def test_hundreds_of_classes_are_pooled_in_the_matrix_and_all_listed(page, tmp_path):
    confusion = np.random.default_rng(0).integers(1, 9, (200, 200))
    labels = [f"{number}{'<' * 10_000}" for number in range(200)]
    section = scores.class_section(ClassResults(labels, confusion.tolist(), [1.0] * 200))
    (tmp_path / REPORT).write_bytes(render("", "", [], [section]))
    report = page(tmp_path / REPORT)
    tips = report.glyphs("Confusion matrix")[0]["tip"]
    assert sum(int(tip.rpartition(" ")[2].replace(",", "")) for tip in tips) == confusion.sum()
    assert len(report.rows("Loss by class")) == 200
    assert len(report.html) < 4e6


def test_a_tuned_run_without_stages(planted_run, page, tmp_path):
    tried = [(0.01, 0.5, "done"), (10, 0.4, "done"), (1, 0.3, "done"), (5, 0.1, "pruned")]
    trials = [
        {"model": "ridge", "settings": {"alpha": a}, "state": state, "validation": v, "won": a == 1}
        for a, v, state in tried
    ]
    facts = {"metric": "rmsle", "score": 0.3, "untuned_score": 0.5, "rows": 9}
    tuned = Tuned.model_construct(**facts, trials=[Trial(**trial) for trial in trials])
    manifest = planted_run.manifest
    recipe = manifest.design.recipe.model_copy(update={"tuned": tuned})
    run = Place.at(copytree(planted_run.place.url, tmp_path / "run"))
    write_report(run, replace(manifest, design=replace(manifest.design, recipe=recipe)))

    report = page(run / REPORT)
    *_, validation, chosen = report.glyphs("ridge: alpha")
    assert (validation["x"], validation["y"]) == ([0.01, 1, 10], [0.5, 0.3, 0.4])
    assert chosen == {"x": [1], "y": [0.3]}
    assert report.rows("The worst predictions")[0][:2] == ["item-7", "90,000"]
    assert "What moves predictions" not in report.html
