"""Where dates, folders and a finished run meet."""

import numpy as np
import pandas as pd
import pytest

from shardfit import InputError
from shardfit.recipes.file import read_recipe
from shardfit.tables.ingest import Listing

RECIPE = {
    "target": "price",
    "id": "id",
    "clean": [{"step": "date", "column": "day", "parts": ["days"]}],
    "features": {
        "age": {"kind": "numbers", "columns": "day_days"},
        "kind": {"kind": "categories", "columns": ["kind"]},
    },
    "models": {"ridge": {"kind": "ridge", "inputs": ["age", "kind"]}},
}


def draw(first_id):
    """Few distinct rows, so that new ones are like old ones by chance."""
    day, kind = np.random.default_rng(first_id).integers(3, size=(2, 400))
    days = [f"2026-01-0{each + 1}" for each in day]
    ids = first_id + np.arange(400)
    return pd.DataFrame({"id": ids, "day": days, "kind": kind, "price": 10 + 5 * day + kind})


@pytest.fixture(scope="module")
def run(train):
    return train(draw(0), RECIPE)


def test_one_row_with_a_date_is_explained_as_it_is_predicted(run, as_file, tmp_path):
    row = draw(1_000).query("day == '2026-01-03'")[:1]
    effects = run.write_explanations(as_file(row), tmp_path / "why.csv").effects

    assert effects["prediction"][0] == pytest.approx(run.predict(row).iloc[0])
    assert effects.set_index("field")["value"]["day"] == "2026-01-03"


def test_segments_by_date_and_rows_alike_by_chance(run, as_file):
    result = run.evaluate(as_file(draw(1_000)), by="day", against=run.place.url)

    assert set(result.segments) == {"2026-01-01", "2026-01-02", "2026-01-03"}
    assert result.trained_on == 0
    assert run.evaluate(as_file(draw(0))).trained_on == 400


def test_python_warns_of_a_jump(run):
    with pytest.warns(UserWarning, match="'kind' has jumped"):
        run.predict(draw(1_000).assign(kind=None))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"keep": ["day > 5"]}, "both as a date and as a number"),
        (
            {"tables": {"t": {"file": "sftp://me:secret@127.0.0.1/t.csv", "key": "k"}}},
            "credentials",
        ),
        (
            {
                "validation": {"group": "kind"},
                "clean": [*RECIPE["clean"], {"step": "frequency", "columns": "kind"}],
            },
            "New rows bring new values of 'kind'",
        ),
    ],
)
def test_recipes_that_would_mislead_are_refused(keys, message):
    with pytest.raises(InputError, match=message) as refused:
        read_recipe(RECIPE | keys)
    assert "secret" not in str(refused.value)


def test_a_partitioned_folder_with_a_run_inside(tmp_path):
    for path in ("dt=1/a.csv", "dt=2/a.csv", "run/run.json", "run/submission.csv"):
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text("x\n1\n")
    listing = Listing.of(str(tmp_path))

    assert len(listing.files) == 2
    assert listing.folder.url == str(tmp_path)
