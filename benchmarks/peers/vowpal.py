"""Vowpal Wabbit: three passes over hashed words and word pairs, after writing its input."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.listings import read_listings, read_training

LEARN = (
    "--data train.vw --final_regressor model --cache --passes 3 --holdout_off"
    " --bit_precision 24 --ngram n2 --ngram d2 --learning_rate 0.2"
)
PREDICT = "--data valid.vw --initial_regressor model --testonly --predictions predictions"


def predict(train: Path, valid: Path) -> np.ndarray:
    listings, target = read_training(train)
    with TemporaryDirectory() as folder:
        _write_examples(Path(folder, "train.vw"), listings, target - target.mean())
        _write_examples(Path(folder, "valid.vw"), read_listings(valid), 0.0)
        for options in (LEARN, PREDICT):
            command = [sys.executable, "-m", "vowpalwabbit", "--quiet", *options.split()]
            subprocess.run(command, cwd=folder, check=True)
        return np.loadtxt(Path(folder, "predictions"), ndmin=1) + target.mean()


def _write_examples(path: Path, listings: pd.DataFrame, labels: np.ndarray | float) -> None:
    def words(column: str, separator: str = " ") -> pd.Series:
        # This also drops the colons, bars and line breaks that are syntax to Vowpal Wabbit.
        return listings[column].str.lower().str.replace(r"\W+", separator, regex=True)

    namespaces = {
        "n": words("name"),
        "d": words("item_description"),
        "b": words("brand_name", separator="_"),
        "c": words("category_name"),
        "s": "s" + listings["shipping"].astype(str),
        "i": "c" + listings["item_condition_id"].astype(str),
    }
    lines = pd.Series(labels, index=listings.index).round(4).astype(str)
    for letter, features in namespaces.items():
        lines += f" |{letter} " + features
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in lines)
