"""Store small runs in today's format: `python -m tests.stored_runs.make`.

Run it for each new format or job. The runs that are there stay as they are.
"""

from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import shardfit
from shardfit.run_folder import FORMAT
from shardfit.synthetic import listings

INPUTS = ["words", "spelling", "labels", "numbers"]
SMALL = {"inputs": INPUTS, "blend": False}
TREES = SMALL | {"trees": 3, "depth": 3}
EITHER = {
    "net": SMALL | {"members": 1, "hidden": [8, 4]},
    "trees": SMALL | {"inputs": [*INPUTS, "by_label", "by_word"], "rounds": 5, "depth": 3},
    "decision_tree": SMALL | {"depth": 3},
    "forest": TREES,
    "bagging": TREES,
    "gradient_boosting": TREES,
    "adaboost": TREES,
}
JOBS = {
    "number": (
        {"metric": "rmsle"},
        EITHER | dict.fromkeys(["ridge", "svr", "sgd", "elastic_net"], SMALL),
    ),
    "classes": (
        {"metric": "log_loss", "positive_from": 20},
        EITHER
        | dict.fromkeys(["logistic", "svm"], SMALL)
        | {"naive_bayes": SMALL | {"inputs": ["words"]}},
    ),
    "rule": ({"metric": "rmse"}, {"rule": SMALL | {"inputs": ["numbers"]}, "ridge": SMALL}),
}


def recipe_of(keys, kinds):
    """Only the models' mean is blended, so that each of them moves the predictions."""
    models = {kind: {"kind": kind} | settings for kind, settings in kinds.items()}
    return keys | {
        "target": "price",
        "id": "train_id",
        "keep": ["price > 0"],
        "validation": {"holdout": 0.3},
        "clean": [
            {"step": "length", "column": "name", "into": "length"},
            {"step": "frequency", "columns": "brand_name"},
        ],
        "features": {
            "words": {
                "kind": "words",
                "columns": ["name", "item_description"],
                "ngrams": [1, 2],
                "max_columns": 300,
            },
            "spelling": {"kind": "characters", "column": "name", "max_columns": 100},
            "labels": {
                "kind": "categories",
                "columns": ["brand_name", "shipping", ["shipping", "category_name"]],
                "max_columns": 100,
            },
            "numbers": {"kind": "numbers", "columns": ["length", "brand_name_count"]},
        },
        "models": models
        | {
            "by_label": {"kind": "category_encoding", "inputs": ["labels"]},
            "by_word": {"kind": "term_encoding", "inputs": ["words"]},
            "all": {"kind": "mean", "inputs": list(kinds)},
        },
    }


def main():
    folder = Path(__file__).resolve().parent / f"format-{FORMAT}"
    if not folder.exists():
        folder.mkdir()
        listings(20, seed=1).drop(columns="price").to_csv(folder / "rows.csv", index=False)
    for name, job in JOBS.items():
        if (folder / name).exists():
            continue
        with TemporaryDirectory() as scratch, chdir(scratch):
            run = shardfit.train(listings(1_500), recipe=recipe_of(*job), out=f"{scratch}/run")
            run.export(folder / name)
            predicted = pd.DataFrame(run.predict(folder / "rows.csv"))
            predicted.to_csv(folder / f"{name}.csv", index=False)


if __name__ == "__main__":
    main()
