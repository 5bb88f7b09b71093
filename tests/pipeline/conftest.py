import sys
from dataclasses import dataclass
from itertools import count

import numpy as np
import pandas as pd
import pytest

import shardfit
from shardfit import cli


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
