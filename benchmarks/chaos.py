"""Kill a worker or the client at random moments of a job, and check what it then predicts.

Run as `python -m benchmarks.chaos`. docs/failures.md describes the method.
"""

import random
import subprocess
import sys
import threading
import time
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import numpy as np
import pandas as pd
import psutil
import tomli_w
import typer

import shardfit
from benchmarks import datasets
from benchmarks.listings import read_listings

RECIPE = Path(__file__).parent.parent / "conf" / "mercari.toml"
ROWS = 12_000
WORKERS = 3
START = "start-up"
PATIENCE_SECONDS = 300
SCORE_TOLERANCE = 0.001
# XGBoost grows other trees, as good, with a worker fewer or from a checkpoint.
LOG_PRICE_TOLERANCE = 0.08


class TrialFailed(Exception):
    pass


@dataclass(frozen=True)
class Job:
    """The Mercari recipe on generated listings, with XGBoost across the workers."""

    train: Path
    valid: Path
    recipe: Path

    @classmethod
    def write(cls, folder: Path) -> "Job":
        recipe = tomllib.loads(RECIPE.read_text()) | {"validation": {"holdout": 0.25}}
        for model in recipe["models"].values():
            if model["kind"] == "trees":
                model["one_task_rows"] = 0
        (folder / "recipe.toml").write_text(tomli_w.dumps(recipe))
        return cls(*datasets.generate(folder, ROWS), folder / "recipe.toml")

    @contextmanager
    def start(self, run: Path) -> Iterator["Command"]:
        options = "--recipe", self.recipe, "--predict", self.valid, "--workers", WORKERS
        words = sys.executable, "-m", "shardfit", "train", self.train, "--out", run, *options
        pipes: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        with subprocess.Popen([str(word) for word in words], text=True, **pipes) as process:
            watchdog = threading.Timer(PATIENCE_SECONDS, process.kill)
            watchdog.start()
            try:
                yield Command(process)
            finally:
                watchdog.cancel()
                process.kill()


class Command:
    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self.process = process
        self.log: list[str] = []

    def stages(self) -> Iterator[str]:
        """Each stage's name as it starts. Ends once no process of the command is left."""
        yield START
        for line in self.process.stderr or ():
            self.log.append(line)
            if line.endswith(": started\n"):
                yield line.rpartition(":")[0]

    def finish(self) -> int:
        for _ in self.stages():
            pass
        return self.process.wait()

    def kill_a_worker(self, choice: float) -> bool:
        """Kill one as soon as there are any. They are the children of the client's fork server."""
        while self.process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                children = psutil.Process(self.process.pid).children()
                if workers := [worker for child in children for worker in child.children()]:
                    workers[int(choice * len(workers))].kill()
                    return True
            time.sleep(0.01)
        return False


def time_stages(job: Job, run: Path) -> dict[str, float]:
    """Run undisturbed. A stage lasts until the next starts, and the last until the exit."""
    with job.start(run) as command:
        starts = {stage: time.monotonic() for stage in command.stages()}
        if command.finish():
            sys.exit("".join(command.log))
    return dict(zip(starts, np.diff([*starts.values(), time.monotonic()]), strict=True))


def disturb(job: Job, run: Path, victim: str, stage: str, delay: float, choice: float) -> bool:
    """Bring the job to its end in spite of a kill. Return whether the kill came in time."""
    with job.start(run) as command:
        next((name for name in command.stages() if name == stage), None)
        time.sleep(delay)
        if victim == "worker":
            was_hit = command.kill_a_worker(choice)
        else:
            was_hit = command.process.poll() is None
            command.process.kill()
        status = command.finish()
    if victim == "client" and (run / "run.json").exists():
        return was_hit
    if victim == "client":
        with job.start(run) as command:
            status = command.finish()
    if status:
        raise TrialFailed(f"exit status {status}\n{''.join(command.log[-30:])}")
    return was_hit


def compare(job: Job, run: Path, calm: Path) -> str:
    """Raise unless the run predicts as the undisturbed one does. Return how near it is."""
    for name, model in shardfit.load(run).results.models.items():
        if model.kind != "trees" and model.score is not None:
            ours, theirs = (pd.read_parquet(each / "predictions" / name) for each in (run, calm))
            if not np.allclose(ours["prediction"], theirs["prediction"], rtol=1e-3):
                raise TrialFailed(f"{name} has other held-out predictions")
    ours, theirs = (pd.read_csv(each / "submission.csv") for each in (run, calm))
    if not ours.iloc[:, 0].equals(theirs.iloc[:, 0]):
        raise TrialFailed("the submission has other rows")
    truth = read_listings(job.valid)["price"]
    scores = [log_distance(each["price"][truth > 0], truth[truth > 0]) for each in (ours, theirs)]
    score_gap, price_gap = abs(scores[0] - scores[1]), log_distance(ours["price"], theirs["price"])
    gaps = f"RMSLE off by {score_gap:.5f}, log prices by {price_gap:.4f}"
    if not (score_gap <= SCORE_TOLERANCE and price_gap <= LOG_PRICE_TOLERANCE):
        raise TrialFailed(gaps)
    return gaps


def log_distance(prices: "pd.Series[float]", others: "pd.Series[float]") -> float:
    return float(np.sqrt(np.mean((np.log1p(prices.to_numpy()) - np.log1p(others.to_numpy())) ** 2)))


def main(
    moments: Annotated[int, typer.Option(min=1, help="How many runs to disturb.")] = 50,
    seed: Annotated[int, typer.Option(help="Chooses the victims and the moments.")] = 0,
) -> None:
    """Kill a worker or the client once in each of many runs, and count those that end right."""
    chance, right, late = random.Random(seed), 0, 0
    with TemporaryDirectory() as folder:
        job, calm = Job.write(Path(folder)), Path(folder, "calm", "run")
        time_stages(job, Path(folder, "compiling", "run"))
        seconds = time_stages(job, calm)
        for number in range(1, moments + 1):
            victim, stage = chance.choice(["worker", "client"]), chance.choice(list(seconds))
            delay, choice, began = chance.random() * seconds[stage], chance.random(), time.time()
            print(f"{number:3} {victim} killed {delay:.2f} s into {stage}: ", end="", flush=True)
            with TemporaryDirectory(dir=folder) as own:
                try:
                    was_hit = disturb(job, Path(own, "run"), victim, stage, delay, choice)
                    verdict = f"right, {compare(job, Path(own, 'run'), calm)}"
                    right, late = right + 1, late + (not was_hit)
                except (TrialFailed, shardfit.InputError) as failure:
                    verdict = f"WRONG, {failure}"
            print(f"{verdict} ({time.time() - began:.0f} s)", flush=True)
    print(f"{right} of {moments} runs ended right; {late} of them had ended before their kill.")
    raise typer.Exit(0 if right == moments else 1)


if __name__ == "__main__":
    typer.run(main)
