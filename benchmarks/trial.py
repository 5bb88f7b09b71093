"""Run one entry once, and score the predictions that it wrote."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.entries import REPOSITORY, SUBMISSION, Entry
from benchmarks.listings import read_listings
from benchmarks.measurement import Measurement, measure

LOG_TAIL_LINES = 20


class TrialError(Exception):
    """An entry crashed, or wrote predictions that can't be scored."""


@dataclass(frozen=True)
class Trial:
    entry: str
    train_rows: int
    rmsle: float
    measurement: Measurement


def run_trial(entry: Entry, train: Path, train_rows: int, valid: Path, log: Path) -> Trial:
    """Run an entry in an empty folder beside its log, and keep only the log."""
    with TemporaryDirectory(dir=log.parent.resolve()) as folder:
        command = entry.command(train.resolve(), valid.resolve(), Path(folder))
        measurement = measure_logged(command, log, REPOSITORY)
        return Trial(entry.name, train_rows, rmsle(folder / SUBMISSION, valid), measurement)


def measure_logged(
    command: Sequence[str | Path], log: Path, folder: Path, env: Mapping[str, str] | None = None
) -> Measurement:
    """Run a command in a folder. If it fails, raise with the end of its output."""
    with log.open("wb") as output:
        measurement = measure(command, cwd=folder, env=env, stdout=output, stderr=output)
    if measurement.exit_status != 0:
        tail = log.read_text(errors="replace").splitlines()[-LOG_TAIL_LINES:]
        ending = f"Exit status {measurement.exit_status}. The end of {log}:"
        raise TrialError("\n".join([ending, *tail]))
    return measurement


def rmsle(submission: Path, valid: Path) -> float:
    """Score a submission on the rows priced above 0, having checked that it answers every row."""
    try:
        answers = pd.read_csv(submission, converters={0: str}, dtype={"price": float})
        predicted = answers["price"].to_numpy()
    except (OSError, ValueError, KeyError) as error:
        raise TrialError(f"The predictions can't be read: {error!r}") from error
    truth = read_listings(valid, converters={0: str})
    if answers.iloc[:, 0].tolist() != truth.iloc[:, 0].tolist():
        raise TrialError(
            f"The ids of the {len(answers):,} predictions are not those of the"
            f" {len(truth):,} rows of {valid}, in order."
        )
    if unusable := np.count_nonzero(~np.isfinite(predicted) | (predicted < 0)):
        raise TrialError(f"{unusable:,} predicted prices are missing, infinite or negative.")
    errors = (np.log1p(predicted) - np.log1p(truth["price"].where(truth["price"] > 0))).dropna()
    return float(np.sqrt(np.mean(errors**2)))
