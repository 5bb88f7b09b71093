import sys
from dataclasses import dataclass
from itertools import count

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import shardfit
from shardfit import cli
from shardfit.tables.ingest import ROW

KINDS = {"sofa": 300, "lamp": 30, "bike": 150, "book": 8, "desk": 90, "phone": 220}
STATES = {"broken": 0.4, "worn": 0.7, "clean": 1.0, "mint": 1.5}
PATTER = "pick up only cash please ask any question smoke free home must go soon thanks"


@dataclass(frozen=True)
class Finished:
    """How a command ended."""

    status: int
    out: str
    err: str

    @property
    def message(self) -> str:
        """The one message of a command that refused its input."""
        assert (self.status, self.out) == (2, "")
        assert "Traceback" not in self.err
        assert self.err.count("Error: ") == 1
        return self.err.partition("Error: ")[2].strip()


@pytest.fixture(scope="session")
def train(client, tmp_path_factory):
    """Train on the shared cluster from a file or a frame, with an empty cache."""

    def train(data, recipe, **options):
        folder = tmp_path_factory.mktemp("train")
        if isinstance(data, pd.DataFrame):
            data.to_csv(folder / "train.csv", index=False)
            data = folder / "train.csv"
        defaults = {"out": folder / "run", "client": client, "quiet": True}
        return shardfit.train(data, recipe=recipe, **defaults | options)

    return train


@pytest.fixture(scope="session")
def quick_run(train, listings, quick_recipe):
    """One model of every kind, with predictions for the test file. No test may change it."""
    return train(listings.train, quick_recipe(), predict=listings.test)


@pytest.fixture(scope="session")
def held_out():
    """Read a model's held-out predictions, in the order of the training file."""

    def held_out(run, model="blend"):
        frame = pd.read_parquet(f"{run.place}/predictions/{model}")
        return frame.sort_values("row", ignore_index=True)

    return held_out


@pytest.fixture(scope="session")
def rmsle():
    def rmsle(truth, predicted):
        errors = np.log1p(np.asarray(predicted)) - np.log1p(np.asarray(truth))
        return np.sqrt(np.mean(errors**2))

    return rmsle


@pytest.fixture
def as_file(tmp_path):
    """Write a frame as a new CSV file."""
    numbers = count()

    def as_file(frame):
        file = tmp_path / f"table-{next(numbers)}.csv"
        frame.to_csv(file, index=False)
        return file

    return as_file


@pytest.fixture
def command(monkeypatch, capfd):
    """Run the `shardfit` command in this process, which spares it a few seconds of imports."""

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["shardfit", *map(str, arguments)])
        capfd.readouterr()
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return Finished(ended.value.code or 0, *capfd.readouterr())

    return command


@pytest.fixture(scope="session")
def classifieds():
    """Make ads whose columns' names all mislead. `amount` is the price."""

    def classifieds(rows=600, seed=0):
        random = np.random.default_rng(seed)
        kinds, states = random.choice(list(KINDS), rows), random.choice(list(STATES), rows)
        size = random.uniform(1, 3, rows).round(2)
        worth = np.array([KINDS[k] * STATES[s] for k, s in zip(kinds, states, strict=True)])

        def filler(words):
            return " ".join(random.choice(PATTER.split(), words))

        return pd.DataFrame(
            {
                "title": [f"A{number:05}" for number in random.permutation(rows)],
                "id": [f"{kind} {filler(3)}" for kind in kinds],
                "date": [f'{filler(5)},\n{state}\n"{filler(4)}"' for state in states],
                "price": [f"Home > {kind} > {random.choice(['big', 'small'])}" for kind in kinds],
                "description": random.choice(["00120", "04500", "94103"], rows),
                "category": size,
                "amount": (worth * size * random.lognormal(0, 0.15, rows)).round(),
            }
        )

    return classifieds


@pytest.fixture(scope="session")
def small_recipe():
    return {
        "target": "amount",
        "id": "title",
        "metric": "rmsle",
        "validation": {"holdout": 0.25},
        "features": {
            "words": {"kind": "words", "columns": ["id", "date"]},
            "labels": {"kind": "categories", "columns": ["price", "description"]},
            "numbers": {"kind": "numbers", "columns": "category"},
        },
        "models": {
            "ridge": {"kind": "ridge", "inputs": ["words", "labels", "numbers"], "alpha": 1}
        },
    }


@pytest.fixture(scope="session")
def as_table():
    """Columns as ingest leaves them: text, or doubles with NaN, and the rows' numbers."""

    def as_table(columns):
        frame = pd.DataFrame(columns)
        arrays = {
            name: pa.array(cells.to_numpy(float))
            if pd.api.types.is_numeric_dtype(cells)
            else pa.array(cells.tolist(), pa.large_string())
            for name, cells in frame.items()
        }
        return pa.table(arrays | {ROW: np.arange(len(frame))})

    return as_table
