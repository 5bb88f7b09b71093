"""Starting commands, acting at a chosen moment, and comparing what they made."""

import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from shardfit_cluster import Progress
from tests.cluster.processes import python

# Enough rounds for a test to act while XGBoost trains.
LONG_TREES = {"trees": {"rounds": 120, "rate": 0.03}}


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


def shardfit_command(*arguments: object) -> Any:
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return python("-m", "shardfit", *arguments, **pipes)


def scores(run: Any) -> dict[str, float | None]:
    models = {name: model.score for name, model in run.results.models.items()}
    return models | {"blend": run.results.score}


def assert_same_scores(run: Any, expected: Any) -> None:
    """XGBoost's bins depend a little on which worker holds which block. Nothing else does."""
    ours, theirs = scores(run), scores(expected)
    for name in ("trees", "blend"):
        assert ours.pop(name) == pytest.approx(theirs.pop(name), abs=0.001)
    assert ours == pytest.approx(theirs, abs=1e-5)
