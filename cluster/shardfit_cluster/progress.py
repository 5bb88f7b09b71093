"""A job's record of its stages, losses and scores, shown as they happen."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, Self

from shardfit_cluster.display import choose_display
from shardfit_cluster.errors import without_credentials
from shardfit_cluster.stages import Pass, Stage, StageStatus, State, describe

Span = Callable[[str], AbstractContextManager[object]]
_POINTS_SHOWN = 200


class Progress:
    """Reports on standard error and, while a cluster is attached, on its dashboard.

    `seconds` holds the time by stage, `memory` the most bytes that a worker was seen to hold in
    it, and `curves` the (step, loss) points by model. Stages may nest, and run in several threads.
    """

    def __init__(self, quiet: bool = False) -> None:
        self.seconds: dict[str, float] = {}
        self.memory: dict[str, int] = {}
        self._latest_memory = 0
        self.curves: dict[str, list[tuple[float, float]]] = {}
        self._scores: dict[tuple[str, str], float] = {}
        self._stages: list[Stage] = []
        self._passes: dict[int, Pass] = {}
        self._current: ContextVar[Stage | None] = ContextVar("stage", default=None)
        self._span: Span = nullcontext
        self._display = choose_display(self._running, quiet)

    def __enter__(self) -> Self:
        self._display.open()
        return self

    def __exit__(self, *exception: object) -> None:
        self._display.close()

    @contextmanager
    def stage(self, name: str, rows: int | None = None) -> Iterator[None]:
        """Time a stage; the tasks that it starts belong to a Dask span of the same name."""
        name = without_credentials(name)
        stage = Stage(name, rows)
        self._stages.append(stage)
        self._display.announce(name)
        token = self._current.set(stage)
        outcome: State = "failed"
        try:
            with self._span(name):
                yield
            outcome = "done"
        finally:
            self._current.reset(token)
            # A stage that fell between two readings gets the earlier one.
            if self._latest_memory:
                self.memory.setdefault(name, self._latest_memory)
            stage.end(outcome)
            self.seconds[name] = self.seconds.get(name, 0.0) + stage.seconds
            self.note(f"{name}: {describe(stage.status())}")

    def reused(self, name: str) -> None:
        """Say that a stage came from the cache."""
        stage = Stage(without_credentials(name), state="reused")
        self._stages.append(stage)
        self.note(f"{name}: {describe(stage.status())}")

    def note(self, text: str) -> None:
        self._display.say(without_credentials(text))

    def score(self, model: str, metric: str, value: float) -> None:
        self._scores[model, metric] = float(value)
        self.note(f"{model}: {metric} {value:.5g}")

    def loss(self, model: str, step: float, loss: float) -> None:
        """Add a point to a model's curve. Tasks call `report_loss` instead."""
        self.curves.setdefault(model, []).append((float(step), float(loss)))

    def observe_memory(self, size: int) -> None:
        """Count the bytes that the fullest worker holds now towards every running stage."""
        self._latest_memory = size
        for stage in self._running() if size else ():
            self.memory[stage["name"]] = max(size, self.memory.get(stage["name"], 0))

    @contextmanager
    def attached(self, span: Span) -> Iterator[None]:
        """Open a `span` for each stage that starts inside the block."""
        previous, self._span = self._span, span
        try:
            yield
        finally:
            self._span = previous

    @contextmanager
    def counting(self, tasks: int | None) -> Iterator[Pass]:
        """Count one call's tasks towards the current stage."""
        counter = Pass(tasks)
        if stage := self._current.get():
            stage.latest_pass = counter
        self._passes[id(counter)] = counter
        try:
            yield counter
        finally:
            del self._passes[id(counter)]

    def advance_task(self, key: str, fraction: float) -> None:
        for counter in list(self._passes.values()):
            counter.advance_task(key, fraction)

    def snapshot(self) -> dict[str, Any]:
        """What the dashboard shows, as strict JSON values."""
        return {
            "stages": [stage.status() for stage in list(self._stages)],
            "curves": {model: _thin(points) for model, points in list(self.curves.items())},
            "scores": [[*key, f"{value:.5g}"] for key, value in list(self._scores.items())],
        }

    def _running(self) -> list[StageStatus]:
        return [stage.status() for stage in list(self._stages) if stage.state == "running"]


def _thin(points: list[tuple[float, float]]) -> list[tuple[float, float]]:
    finite = sorted(point for point in list(points) if all(map(math.isfinite, point)))
    stride = len(finite) // _POINTS_SHOWN + 1
    return finite[::-stride][::-1]
