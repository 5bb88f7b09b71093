"""Runs that a release stored must open, and predict the same, in every later one."""

from pathlib import Path
from typing import get_args

import pandas as pd
import pytest

import shardfit
from shardfit.models.registry import AnyModel
from shardfit.run_folder import FORMAT


@pytest.mark.parametrize("job", ["number", "classes", "rule"])
@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_stored_run_predicts_what_it_did(version, job):
    folder = Path(__file__).parent / f"format-{version}"
    predicted = pd.DataFrame(shardfit.load(folder / job).predict(folder / "rows.csv"))

    assert predicted.nunique().min() > 15
    pd.testing.assert_frame_equal(predicted, pd.read_csv(folder / f"{job}.csv"), rtol=1e-4)


def test_every_kind_of_model_is_in_a_stored_run():
    runs = [shardfit.load(file.parent) for file in Path(__file__).parent.glob("*/*/run.json")]
    stored = {type(model) for run in runs for model in run.manifest.design.recipe.models.values()}
    assert stored == set(get_args(get_args(AnyModel)[0]))
