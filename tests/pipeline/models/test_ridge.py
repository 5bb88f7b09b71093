"""Ridge on a cluster against scikit-learn's, from the text to the stored predictions."""

import numpy as np
import pandas as pd
import pytest
from distributed import get_task_stream
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge

ROWS, FOLDS = 1_500, 3


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    words = np.array([first + second for first in "bcdfghjk" for second in "aeiou"])
    drawn, label = random.integers(len(words), size=(ROWS, 5)), random.integers(8, size=ROWS)
    target = 50 + random.normal(size=len(words))[drawn].sum(axis=1) + label
    return pd.DataFrame(
        {
            "id": range(ROWS),
            "text": [" ".join(row) for row in words[drawn]],
            "label": label,
            "y": target + random.normal(size=ROWS),
        }
    )


@pytest.mark.parametrize("block_rows", [40_000, 100], ids=["in one task", "distributed"])
def test_it_and_its_cross_fitted_copies_agree_with_scikit_learn(
    train, client, held_out, rows, block_rows
):
    exact = {"kind": "ridge", "tolerance": 1e-9}
    recipe = {
        "target": "y",
        "id": "id",
        "validation": {"folds": FOLDS},
        "sizes": {"block_rows": block_rows},
        "features": {
            "words": {"kind": "words", "columns": "text"},
            "labels": {"kind": "categories", "columns": "label"},
        },
        "models": {
            "first": exact | {"inputs": {"words": 2.0, "labels": 0.3}, "alpha": 5, "parts": True},
            "second": exact | {"inputs": ["first"], "alpha": 20},
        },
    }
    with get_task_stream(client) as stream:
        run = train(rows, recipe)
    tasks = sum(str(task["key"][0]).startswith("first") for task in stream.data)
    assert tasks > 10 if block_rows < ROWS else 0 < tasks <= 10

    words = TfidfVectorizer(sublinear_tf=True).fit_transform(rows["text"]).toarray()
    x = np.hstack([2.0 * words, 0.3 * np.eye(8)[rows["label"]]])
    mean, scale = rows["y"].mean(), rows["y"].std(ddof=0)
    y, folds = (rows["y"].to_numpy() - mean) / scale, held_out(run)["fold"].to_numpy()

    def first_without(*unseen):
        seen = ~np.isin(folds, unseen)
        ridge = Ridge(alpha=5).fit(x[seen], y[seen])
        parts = np.hsplit(x * ridge.coef_, [words.shape[1]])
        return np.column_stack([ridge.predict(x), *(part.sum(axis=1) for part in parts)])

    expected = {"first": np.zeros(ROWS), "second": np.zeros(ROWS)}
    for split in range(FOLDS):
        outputs = np.zeros((ROWS, 3))
        for fold in range(FOLDS):
            outputs[folds == fold] = first_without(split, fold)[folds == fold]
        held = folds == split
        expected["first"][held] = outputs[held, 0]
        second = Ridge(alpha=20).fit(outputs[~held], y[~held])
        expected["second"][held] = second.predict(outputs[held])

    for name, standardised in expected.items():
        predicted = mean + scale * standardised.clip(y.min(), y.max())
        assert_allclose(held_out(run, name)["prediction"], predicted, atol=2e-3, err_msg=name)
