"""Side tables and the grouping key, from training to predicting."""

import shutil

import numpy as np
import pandas as pd
import pytest

from shardfit.errors import InputError
from shardfit.prepare import folds

RECIPE = {
    "target": "cost",
    "id": "line",
    "key": "order",
    "keep": ["cost > 0"],
    "validation": {"folds": 3},
    "sizes": {"partition_bytes": 8_000},
    "tables": {
        "makes": {
            "file": "parts-*.csv",
            "key": "product",
            "clean": [
                {"step": "frequency", "columns": "part"},
                {"step": "roll_up", "into": {"mass": "sum(grams)", "uses": "max(part_count)"}},
            ],
        }
    },
    "clean": [
        {"step": "join_table", "table": "makes", "on": "product", "numbers": ["mass", "uses"]},
        {"step": "within_group", "into": {"total": "sum(mass)"}},
    ],
    "features": {"numbers": {"kind": "numbers", "columns": ["mass", "uses", "total"]}},
    "models": {"ridge": {"kind": "ridge", "inputs": ["numbers"], "alpha": 1e-4, "tolerance": 1e-6}},
}
ROLLED_UP = RECIPE | {
    "id": None,
    "clean": [RECIPE["clean"][0], {"step": "roll_up", "into": {"total": "sum(mass)"}}],
    "features": {"numbers": {"kind": "numbers", "columns": "total"}},
}


def write_parts(folder, parts):
    parts.iloc[::2].to_csv(folder / "parts-1.csv", index=False)
    parts.iloc[1::2].to_csv(folder / "parts-2.csv", index=False)


@pytest.fixture(scope="module")
def parts():
    random = np.random.default_rng(0)
    parts = {"product": np.arange(900) % 300, "part": random.integers(20, size=900)}
    return pd.DataFrame(parts | {"grams": random.uniform(1, 2, 900)})


@pytest.fixture(scope="module")
def lines(parts):
    """A line's cost is its order's total mass. Lines of an order are scattered."""
    random = np.random.default_rng(1)
    lines = pd.DataFrame({"line": range(900), "order": random.integers(300, size=900)})
    lines["product"] = random.integers(300, size=900)
    mass = lines["product"].map(parts.groupby("product")["grams"].sum())
    return lines.assign(cost=mass.groupby(lines["order"]).transform("sum"))


@pytest.fixture(scope="module")
def data(tmp_path_factory, parts, lines):
    """Two files, in which every tenth line is filtered out but still adds to its order's mass."""
    folder = tmp_path_factory.mktemp("orders")
    write_parts(folder, parts)
    lines = lines.assign(cost=lines["cost"].where(lines["line"] % 10 > 0, 0))
    lines[:400].to_csv(folder / "lines-1.csv", index=False)
    lines[400:].to_csv(folder / "lines-2.csv", index=False)
    return folder / "lines-*.csv"


@pytest.fixture(scope="module")
def run(train, data):
    return train(data, RECIPE)


def test_groups_are_whole_in_training_and_stay_in_one_fold(run, lines, held_out):
    held = held_out(run)
    assert held["row"].tolist() == [line for line in range(900) if line % 10]
    assert held.groupby(lines["order"][held["row"]].to_numpy())["fold"].nunique().max() == 1
    assert run.results.score < 0.2 < 5 < run.results.baseline


def test_predictions_keep_their_order_and_need_no_side_files(run, lines, as_file, data, client):
    in_memory = run.predict(lines)
    np.testing.assert_allclose(in_memory, lines["cost"], atol=0.01)
    np.testing.assert_allclose(run.predict(as_file(lines)), in_memory, rtol=1e-6)
    np.testing.assert_allclose(run.predict(data, client=client), in_memory, rtol=1e-6)
    evaluation = run.evaluate(data, quiet=True)
    assert (evaluation.rows, evaluation.filtered) == (810, 90)
    assert evaluation.score < 0.01


def test_a_prediction_depends_on_other_rows_only_through_the_key(run, lines):
    order = lines[lines["order"] == lines["order"].mode()[0]]
    together = run.predict(lines)[order.index]
    np.testing.assert_allclose(run.predict(order), together, rtol=1e-6)
    assert (run.predict(order[1:]) < together[1:] - 1).all()


def test_a_changed_side_table_is_used_with_what_training_learned(train, parts, lines, as_file):
    uses = parts.groupby("part")["part"].transform("size").groupby(parts["product"]).max()
    file = as_file(lines.assign(cost=lines["product"].map(uses)))
    write_parts(file.parent, parts)
    run = train(file, RECIPE | {"features": {"numbers": {"kind": "numbers", "columns": "uses"}}})
    before = run.predict(lines)
    # Counted afresh, every part would be twice as common.
    write_parts(file.parent, pd.concat([parts, parts]))
    np.testing.assert_allclose(run.predict(file), before, rtol=1e-6)
    write_parts(file.parent, parts.assign(part=0))
    assert run.predict(file).nunique() == 1 < before.nunique()


def test_rows_without_a_match_are_counted(run, lines, as_file, tmp_path, capfd):
    file = as_file(lines.assign(product=lines["product"].where(lines["line"] >= 7, -1)))
    run.write_predictions(file, tmp_path / "out.csv")
    assert "7 rows had no match for product" in capfd.readouterr().err


def test_a_side_table_is_part_of_the_cache_key(train, data, parts, tmp_path):
    folder = shutil.copytree(data.parent, tmp_path / "data")
    first = train(folder / data.name, RECIPE, cache=tmp_path / "cache")
    write_parts(folder, parts.assign(grams=1.0))
    second = train(folder / data.name, RECIPE, cache=tmp_path / "cache")
    assert second.results.reused == ["ingest"]
    assert second.results.score > 2 * first.results.score


def test_a_join_that_would_multiply_rows_is_refused(train, data):
    join = RECIPE["clean"][0] | {"numbers": "grams"}
    recipe = RECIPE | {"tables": {"makes": {"file": "parts-*.csv", "key": "product"}}}
    recipe |= {"clean": [join], "features": {"numbers": {"kind": "numbers", "columns": "grams"}}}
    with pytest.raises(InputError, match=r"has 3 rows whose 'product' is '\d+'.* multiply rows"):
        train(data, recipe)


def test_rolled_up_rows_give_one_prediction_each(train, data, lines, tmp_path):
    run = train(data, ROLLED_UP)
    expected = lines.groupby("order", sort=False)["cost"].first()

    assert run.write_predictions(data, tmp_path / "out.csv", quiet=True) == len(expected)

    written = pd.read_csv(tmp_path / "out.csv", index_col="order")["cost"]
    for predicted in written, run.predict(lines), run.predict(data):
        assert predicted.index.astype(int).tolist() == expected.index.tolist()
        np.testing.assert_allclose(predicted, expected, atol=0.01)
    assert run.evaluate(data, quiet=True).rows == lines[lines["line"] % 10 > 0]["order"].nunique()
    assert run.predict([]).empty


def test_the_choice_of_k_folds_counts_entities(train, data, monkeypatch):
    monkeypatch.setattr(folds, "_SMALL_TABLE", 500)
    run = train(data, ROLLED_UP | {"validation": {}})
    assert run.results.validation == "5 folds by order"


def test_rolled_up_rows_must_agree_on_the_target(train, parts, lines, as_file):
    file = as_file(lines.assign(cost=lines["line"] + 1))
    write_parts(file.parent, parts)
    with pytest.raises(InputError, match=r"whose 'order' is '\d+' are rolled up into one, but"):
        train(file, ROLLED_UP)
