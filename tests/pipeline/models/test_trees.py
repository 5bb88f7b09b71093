"""Trees on tables too large for one task."""

import re

import numpy as np
import pandas as pd
import pytest
from distributed import get_task_stream


def test_many_rows_are_boosted_across_the_workers(train, client):
    random = np.random.default_rng(0)
    a, b, noise = random.normal(size=(3, 60_000)).round(3)
    rows = pd.DataFrame({"id": range(len(a)), "a": a, "b": b, "y": 3 * (a * b > 0) + noise})
    trees = {"kind": "trees", "inputs": ["numbers"], "rounds": 15, "rate": 0.4, "column_share": 1}
    recipe = {
        "target": "y",
        "id": "id",
        "features": {"numbers": {"kind": "numbers", "columns": ["a", "b"]}},
        "models": {"trees": trees},
    }
    with get_task_stream(client) as stream:
        run = train(rows, recipe)

    boosting = [task for task in stream.data if re.match("fn|do_train", str(task["key"]))]
    assert len({task["worker"] for task in boosting}) == 4, {str(t["key"]) for t in stream.data}
    assert run.results.notes == []
    assert run.results.score == pytest.approx(1, abs=0.08)
    corners = {"a": [1, 1, -1, -1], "b": [1, -1, 1, -1]}
    assert list(run.predict(corners)) == pytest.approx([3, 0, 0, 3], abs=0.4)


def test_under_a_memory_limit_they_train_on_a_sample_and_say_so(train):
    # Each row has about a thousand entries, so few rows fill the least room that trees take.
    random = np.random.default_rng(0)
    letters = random.integers(ord("a"), ord("h"), size=(8_000, 500), dtype=np.uint8)
    marked = random.random(len(letters)) < 0.5
    letters[marked, 0] = ord("z")
    rows = pd.DataFrame({"text": letters.view("S500").ravel().astype(str), "y": marked * 1.0})
    trees = {"kind": "trees", "inputs": ["letters"], "rounds": 3, "rate": 1, "column_share": 1}
    recipe = {
        "target": "y",
        "validation": {"holdout": 0.05},
        "sizes": {"block_rows": 1_000},
        "features": {"letters": {"kind": "characters", "column": "text", "ngrams": [1, 5]}},
        "models": {"trees": trees | {"depth": 1, "bins": 2}},
    }
    results = train(rows, recipe, client=None, workers=2, memory_limit="900MB").results

    [note] = results.notes
    told = re.match(r"trees trained on ([\d,]+) of ([\d,]+) rows", note)
    sampled, available = (int(number.replace(",", "")) for number in told.groups())
    assert available == results.rows["used"] - results.rows["held_out"]
    assert 2_000 < sampled < available
    assert results.score < 0.01
