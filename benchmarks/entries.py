"""The contestants, and the command with which each writes FOLDER/run/submission.csv."""

import sys
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from shardfit.errors import InputError, suggest

REPOSITORY = Path(__file__).resolve().parents[1]
SHARDFIT = Path(sysconfig.get_path("scripts"), "shardfit")
SUBMISSION = Path("run", "submission.csv")
PRESETS = ["fast", "balanced", "best"]
# Each peer's module in benchmarks.peers, and the library that it needs.
PEERS = {
    "vowpal": ("vowpal", "vowpalwabbit"),
    "dask-sgd": ("dask_sgd", "dask_ml"),
    "ridge": ("ridge", "sklearn"),
    "winners": ("winners", "torch"),
}
NAMES = [*PRESETS, *PEERS]


@dataclass(frozen=True)
class Entry:
    name: str
    shardfit_options: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.name not in NAMES:
            raise InputError(f"There is no entry {self.name!r}. {suggest(self.name, NAMES)}")

    def why_unavailable(self) -> str | None:
        if self.name in PEERS and not find_spec(library := PEERS[self.name][1]):
            return f"{self.name} needs {library}: pip install -e '.[peers]'"
        return None

    def command(self, train: Path, valid: Path, folder: Path) -> list[str | Path]:
        """Return a command to run from the repository's root, given an empty folder."""
        if self.name in PEERS:
            runner = [sys.executable, "-m", "benchmarks.peers"]
            return [*runner, PEERS[self.name][0], train, valid, folder / SUBMISSION]
        return [
            *(SHARDFIT, "train", train),
            *("--recipe", "conf/mercari.toml", "--preset", self.name, "--predict", valid),
            *("--out", folder / SUBMISSION.parent, "--cache", folder / "cache"),
            *self.shardfit_options,
        ]
