"""A finished run: its folder, and predicting with it from Python."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shardfit
from shardfit import InputError, synthetic
from shardfit.recipes.file import read_recipe

PREDICT_IN_A_NEW_PROCESS = """
import json, sys
import pandas, xgboost

def refuse_unpickling(event, arguments):
    # numba's cache of compiled kernels is pickled; it belongs to the package, not to the run.
    if event == "pickle.find_class" and not any("numba" in f for f in calling_files()):
        raise RuntimeError(f"unpickled {arguments}")

def calling_files():
    frame = sys._getframe()
    while frame := frame.f_back:
        yield frame.f_code.co_filename

sys.addaudithook(refuse_unpickling)
import shardfit

predicted = shardfit.load(sys.argv[1]).predict(sys.argv[2])
print(json.dumps({"predicted": list(predicted), "modules": list(sys.modules)}))
"""


@pytest.fixture(scope="module")
def rows():
    """Those of the test file."""
    return synthetic.listings(1_500, seed=1, first_id=100_000)


@pytest.fixture(scope="module")
def submitted(quick_run):
    return pd.read_csv(f"{quick_run.place}/submission.csv")["price"].to_numpy()


@pytest.fixture
def moved(quick_run, tmp_path):
    """A copy of the run, away from its cache."""
    return Path(shutil.copytree(quick_run.place.url, tmp_path / "moved"))


def test_a_moved_run_predicts_the_same_in_a_new_process_without_pickle(moved, listings, submitted):
    arguments = [sys.executable, "-c", PREDICT_IN_A_NEW_PROCESS, moved, listings.test]
    process = subprocess.run(arguments, capture_output=True, text=True, check=False)

    assert process.returncode == 0, process.stderr
    answer = json.loads(process.stdout)
    assert_allclose(answer["predicted"], submitted, rtol=1e-6)
    assert "distributed" not in answer["modules"]


def test_the_folder_holds_only_data(quick_run):
    folder = Path(quick_run.place.url)
    assert {child.name for child in folder.iterdir()} == {
        *("run.json", "recipe.toml", "model", "predictions"),
        *("submission.csv", "report.html", "dask-performance.html", "trained-rows"),
    }
    suffixes = {file.suffix for file in (folder / "model").rglob("*") if file.is_file()}
    assert suffixes <= {".arrow", ".ubj", ".json"}
    manifest = json.loads((folder / "run.json").read_text())
    assert manifest["format"] == 1
    assert manifest["versions"]["numpy"] == np.__version__


def test_the_stored_recipe_is_the_one_that_was_trained(quick_run, quick_recipe):
    stored = read_recipe(f"{quick_run.place}/recipe.toml")
    assert stored.model_dump() == read_recipe(quick_recipe()).for_preset("balanced").model_dump()


def test_held_out_predictions_give_the_reported_scores(quick_run, held_out, rmsle):
    results = quick_run.results
    scores = {name: model.score for name, model in results.models.items() if model.score}
    assert set(scores) == {"ridge", "sgd", "nets", "trees"}
    for name, score in (scores | {"blend": results.score}).items():
        stored = held_out(quick_run, name)
        assert set(stored) == {"row", "id", "target", "weight", "fold", "prediction"}
        assert len(stored) == results.rows["held_out"]
        assert rmsle(stored["target"], stored["prediction"]) == pytest.approx(score)


def test_the_baseline_is_the_mean_of_the_training_rows(quick_run, held_out, rmsle):
    stored = held_out(quick_run)
    training = synthetic.listings(4_000).drop(stored["row"]).query("price > 0")
    mean = np.expm1(np.log1p(training["price"]).mean())
    assert quick_run.results.baseline == pytest.approx(rmsle(stored["target"], mean))


def test_one_row_is_priced_as_it_is_in_a_batch(quick_run, rows, submitted):
    alone = [quick_run.predict(row).item() for row in rows.head(60).to_dict("records")]
    assert_allclose(alone, submitted[:60], rtol=1e-5)


@pytest.mark.parametrize(
    "form",
    [
        lambda rows: rows,
        lambda rows: rows[rows.columns[::-1]].assign(extra=1),
        lambda rows: rows.astype({"shipping": float, "item_condition_id": str}),
        lambda rows: rows.to_dict("records"),
        lambda rows: rows.to_dict("list"),
        pa.Table.from_pandas,
    ],
    ids=["frame", "other columns", "other types", "records", "columns", "arrow"],
)
def test_every_form_of_the_rows_gives_the_same_prices(quick_run, rows, submitted, form):
    assert_allclose(quick_run.predict(form(rows)), submitted, rtol=1e-5)


def test_a_frame_keeps_its_index(quick_run, rows, submitted):
    predicted = quick_run.predict(rows.iloc[[9, 2, 2]])
    assert (predicted.name, list(predicted.index)) == ("price", [9, 2, 2])
    assert_allclose(predicted, submitted[[9, 2, 2]], rtol=1e-5)


def test_no_rows_give_no_prices(quick_run, rows, as_file):
    for nothing in ([], rows.head(0), as_file(rows.head(0))):
        assert len(quick_run.predict(nothing)) == 0


def test_unseen_values_count_as_unknown(quick_run, rows):
    def listing(word):
        texts = ["name", "brand_name", "category_name", "item_description"]
        return dict.fromkeys(texts, word) | {"item_condition_id": word, "shipping": word}

    unseen = quick_run.predict([listing("Жжжж"), listing("qqqq"), listing("新品🎈🎈")])
    assert unseen.nunique() == 1
    assert 3 <= unseen[0] <= 2_000
    assert 3 <= quick_run.predict(listing(None)).item() <= 2_000


@pytest.mark.parametrize("read", [str, pq.read_table], ids=["as a file", "in memory"])
def test_bytes_that_are_not_utf8_never_reach_the_kernels(quick_run, rows, tmp_path, read):
    """Some would index past the folding table."""
    table = pa.Table.from_pandas(rows.head(2))
    broken = pa.array([b"ok", b"caf\xe9 au lait"]).view(pa.string())
    table = table.drop_columns("item_description").append_column("item_description", broken)
    pq.write_table(table, tmp_path / "broken.parquet")
    with pytest.raises(InputError, match=r"(?i)utf-?8"):
        quick_run.predict(read(tmp_path / "broken.parquet"))


def test_a_missing_column_is_named(quick_run, rows):
    with pytest.raises(InputError, match="brand_name"):
        quick_run.predict(rows.drop(columns="brand_name"))


def test_a_mistyped_keyword_is_refused(quick_run, rows, listings):
    for data in (rows, listings.test):
        with pytest.raises(TypeError, match="wrokers"):
            quick_run.predict(data, wrokers=2)


def test_evaluate_scores_the_rows_that_pass_the_filter(quick_run, rows, submitted, as_file, rmsle):
    priced = rows.assign(price=rows["price"].clip(lower=1).astype(object))
    priced.loc[:9, "price"], priced.loc[10:12, "price"] = 0, "ask"
    evaluation = quick_run.evaluate(as_file(priced), quiet=True)

    assert (evaluation.rows, evaluation.filtered, evaluation.set_aside) == (1_487, 10, 3)
    assert evaluation.metric == "rmsle"
    assert evaluation.score == pytest.approx(
        rmsle(rows["price"].clip(lower=1)[13:], submitted[13:])
    )


def test_without_an_id_the_target_stands_alone(quick_run, rows, as_file, tmp_path, submitted):
    data = as_file(rows.drop(columns="train_id"))
    assert quick_run.write_predictions(data, tmp_path / "out.parquet", quiet=True) == len(rows)
    written = pd.read_parquet(tmp_path / "out.parquet")
    assert_array_equal(written.columns, ["price"])
    assert_allclose(written["price"], submitted, rtol=1e-6)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda run: (run / "model/features.arrow").unlink(), "features.arrow is missing"),
        (lambda run: (run / "model/features.arrow").write_text("x"), "features.arrow is changed"),
        (lambda run: (run / "model/features.arrow").write_text(""), "features.arrow is changed"),
        (lambda run: (run / "run.json").write_text('{"format": 1'), "run.json can't be read"),
        (lambda run: (run / "run.json").write_text("[]"), "run.json can't be read"),
        (lambda run: (run / "run.json").write_text('{"format": 99}'), "format 99.*Upgrade"),
        (lambda run: (run / "run.json").unlink(), "is not a run"),
    ],
)
def test_a_run_that_is_not_whole_is_refused(moved, damage, message):
    damage(moved)
    with pytest.raises(InputError, match=message):
        shardfit.load(moved)


def test_explanations_name_rows_as_predictions_and_messages_do(quick_run, rows, as_file, tmp_path):
    three = rows[:3].set_axis(["c", "a", "b"])
    quick_run.write_explanations(as_file(three), tmp_path / "why.csv", quiet=True)

    assert list(quick_run.explain(three).effects["row"].unique()) == ["c", "a", "b"]
    assert list(pd.read_csv(tmp_path / "why.csv")["row"].unique()) == [1, 2, 3]
