"""A stage's clock, and the speed and time left that follow from its tasks."""

import time
from dataclasses import dataclass, field
from typing import Literal, TypedDict

State = Literal["running", "done", "reused", "failed"]


class StageStatus(TypedDict):
    name: str
    state: State
    seconds: float
    fraction: float | None
    rows_per_second: float | None
    seconds_left: float | None


@dataclass
class Pass:
    """The tasks of one call to the cluster, taken to cover their stage's rows once."""

    total: int | None
    started: float = field(default_factory=time.perf_counter)
    finished: int = 0
    running: dict[str, float] = field(default_factory=dict)

    def start_task(self, key: str) -> None:
        self.running[key] = 0.0

    def advance_task(self, key: str, fraction: float) -> None:
        if key in self.running:
            self.running[key] = min(1.0, max(0.0, fraction))

    def finish_task(self, key: str) -> None:
        if self.running.pop(key, None) is not None:
            self.finished += 1

    @property
    def fraction(self) -> float | None:
        if not self.total:
            return None
        return (self.finished + sum(list(self.running.values()))) / self.total


@dataclass
class Stage:
    name: str
    rows: int | None = None
    state: State = "running"
    started: float = field(default_factory=time.perf_counter)
    seconds: float = 0.0
    latest_pass: Pass | None = None

    def end(self, state: State) -> None:
        self.seconds = time.perf_counter() - self.started
        self.state = state

    def status(self) -> StageStatus:
        """A running stage's speed and time left are those of its latest pass."""
        now = time.perf_counter()
        seconds, fraction, speed, left = self.seconds, None, None, None
        if self.state == "running":
            seconds = now - self.started
            if (latest := self.latest_pass) and (fraction := latest.fraction):
                whole = (now - latest.started) / fraction
                speed = self.rows / whole if self.rows else None
                left = whole * (1 - fraction) if fraction < 1 else None
        elif self.state == "done" and self.rows and seconds:
            speed = self.rows / seconds
        return StageStatus(
            name=self.name,
            state=self.state,
            seconds=seconds,
            fraction=fraction,
            rows_per_second=speed,
            seconds_left=left,
        )


def describe(status: StageStatus) -> str:
    """Put a stage's figures in words, such as `4.0 s, 40%, 10,000 rows/s, 6 s left`."""
    if status["state"] == "reused":
        return "reused from the cache"
    lead = {"done": "done in ", "failed": "stopped after "}.get(status["state"], "")
    parts = [f"{lead}{status['seconds']:.1f} s"]
    if status["fraction"]:
        parts.append(f"{status['fraction']:.0%}")
    if status["rows_per_second"]:
        parts.append(f"{status['rows_per_second']:,.0f} rows/s")
    if status["seconds_left"] is not None:
        parts.append(f"{status['seconds_left']:.0f} s left")
    return ", ".join(parts)
