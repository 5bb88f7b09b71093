import re

import pandas as pd
import pytest

from benchmarks.cases import tables, usual
from benchmarks.cases.catalogue import CASES
from benchmarks.cases.running import Bench, error
from shardfit.cli import app
from shardfit.recipes.file import read_recipe


def test_the_cases_reach_every_command():
    commands = {case.command.split()[1] for case in CASES.values() if "shardfit " in case.command}
    assert commands == {each.callback.__name__ for each in app.registered_commands}


@pytest.mark.parametrize("case", [c for c in CASES.values() if c.models], ids=lambda c: c.name)
def test_a_recipe_reads_what_the_usual_way_does(case):
    table = getattr(tables, case.table)(10, 0)
    recipe = read_recipe(case.recipe(table))
    assert set(recipe.feature_columns) == set(table.columns) - {"id", "y"}


@pytest.mark.parametrize("data", sorted({c.data for c in CASES.values() if "s3:" not in c.data}))
def test_a_table_is_read_back_whole(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = tables.sellers(700, 0)
    tables.save(table, tmp_path / re.sub(r"/\*.*", "", data))
    assert sorted(usual.read(data).seller) == sorted(table.seller)


def test_errors_are_of_numbers_classes_and_probabilities():
    assert error(pd.DataFrame({"y": [1.0, 5.0]}), pd.Series([3.0, 3.0])) == 2
    truth = pd.Series(["a", "b", "b", "b"])
    assert error(pd.DataFrame({"y": list("aabb")}), truth) == 0.25
    assert error(pd.DataFrame({"y_a": [0.9, 0.8, 0.7, 0.1], "y_b": 0.5}), truth) == 0.5


def test_both_sides_of_a_case_are_timed_and_learn(tmp_path):
    figures = Bench(tmp_path, tmp_path).compare(CASES["million categories"], 300)

    assert figures["speed"] == figures["usual_wall_seconds"] / figures["wall_seconds"]
    assert max(figures["error"], figures["usual_error"]) < tables.sellers(2_000, 1).y.std()
