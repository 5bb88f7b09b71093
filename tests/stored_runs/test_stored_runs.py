"""Runs that a release stored must open, and predict the same, in every later one."""

from pathlib import Path

import pandas as pd
import pytest

import shardfit
from shardfit.run_folder import FORMAT


@pytest.mark.parametrize("job", ["number", "classes"])
@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_stored_run_predicts_what_it_did(version, job):
    folder = Path(__file__).parent / f"format-{version}"
    predicted = pd.DataFrame(shardfit.load(folder / job).predict(folder / "rows.csv"))

    assert predicted.nunique().min() > 15
    pd.testing.assert_frame_equal(predicted, pd.read_csv(folder / f"{job}.csv"), rtol=1e-4)
