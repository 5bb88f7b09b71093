"""Starting real processes, waiting on what they do, and comparing what they made."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest

from shardfit_cluster import Progress

PATIENCE_SECONDS = 180
# Enough rounds for a test to act while XGBoost trains.
LONG_TREES = {"trees": {"rounds": 120, "rate": 0.03}}


def wait_until(condition: Callable[[], Any]) -> Any:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, "What the test waits for never happened."
        time.sleep(0.01)
    return value


def before_stage(monkeypatch: pytest.MonkeyPatch, stage: str, act: Callable[[], object]) -> None:
    begin = Progress.stage

    def act_and_begin(progress: Progress, name: str, rows: int | None = None) -> Any:
        if name == stage:
            act()
        return begin(progress, name, rows)

    monkeypatch.setattr(Progress, "stage", act_and_begin)


def has_checkpoint(folder: Path) -> bool:
    """Whether XGBoost is training across workers for a run in this folder."""
    try:
        return any(folder.glob(".shardfit-cache/scratch.*/checkpoint-*"))
    except FileNotFoundError:
        return False


@contextmanager
def running(*command: object, **options: Any) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen([str(word) for word in command], text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def shardfit_command(*arguments: object) -> Any:
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return running(sys.executable, "-m", "shardfit", *arguments, **pipes)


def scores(run: Any) -> dict[str, float | None]:
    models = {name: model.score for name, model in run.results.models.items()}
    return models | {"blend": run.results.score}


def assert_same_scores(run: Any, expected: Any) -> None:
    """XGBoost's bins depend a little on which worker holds which block. Nothing else does."""
    ours, theirs = scores(run), scores(expected)
    for name in ("trees", "blend"):
        assert ours.pop(name) == pytest.approx(theirs.pop(name), abs=0.001)
    assert ours == pytest.approx(theirs, abs=1e-5)
