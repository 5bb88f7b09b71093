"""Set a case up in a folder, time each side as a whole process, and score what it predicted."""

import os
import shutil
import sys
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd
import tomli_w

from benchmarks.cases import s3, tables
from benchmarks.cases.catalogue import TRAINING, Case
from benchmarks.cases.usual import MODEL, PREDICTED, TEST
from benchmarks.entries import REPOSITORY, SHARDFIT, SUBMISSION
from benchmarks.report import Figures
from benchmarks.trial import measure_logged

TEST_ROWS = 2_000
PROGRAMS = {
    "shardfit": [SHARDFIT],
    "api": [sys.executable, "-m", "benchmarks.cases.api"],
    "usual": [sys.executable, "-m", "benchmarks.cases.usual"],
}


@dataclass(frozen=True)
class Bench:
    """Cases work under `scratch`, and their output goes to `logs`."""

    scratch: Path
    logs: Path

    def compare(self, case: Case, rows: int, with_usual: bool = True) -> Figures:
        folder = self._set_up(case, rows)
        figures = self._time(case, case.command, rows, folder)
        if with_usual and case.usual:
            usual = self._time(case, case.usual, rows, folder)
            figures |= {f"usual_{key}": value for key, value in usual.items()}
            figures["speed"] = usual["wall_seconds"] / figures["wall_seconds"]
        shutil.rmtree(folder)
        return {"entry": case.name, "train_rows": rows} | figures

    @cached_property
    def _trained(self) -> Path:
        [rows] = TRAINING.rows
        folder = self._set_up(TRAINING, rows, seed=2)
        for command in (TRAINING.command, TRAINING.usual):
            self._time(TRAINING, command, rows, folder)
        return folder

    def _set_up(self, case: Case, rows: int, seed: int = 0) -> Path:
        folder = self.scratch / case.name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        generate = getattr(tables, case.table)
        tables.save(generate(rows, seed), _local(case, folder))
        tables.save(test := generate(TEST_ROWS, 1), folder / TEST)
        (folder / "recipe.toml").write_text(tomli_w.dumps(case.recipe(test)))
        if case.trained:
            shutil.copytree(self._trained / "run", folder / "run")
            shutil.copy(self._trained / MODEL, folder)
        for command in case.before:
            self._time(case, command, rows, folder)
        return folder

    def _time(self, case: Case, command: str, rows: int, folder: Path) -> Figures:
        program, *words = command.split()
        arguments = [{"DATA": case.data, "ROWS": str(rows)}.get(word, word) for word in words]
        log = self.logs / f"{case.name}-{rows}-{program}.log"
        path = os.pathsep.join(filter(None, [str(REPOSITORY), os.environ.get("PYTHONPATH")]))
        with s3.serving(_local(case, folder)) if case.data.startswith("s3:") else nullcontext():
            env = os.environ | {"PYTHONPATH": path}
            used = measure_logged([*PROGRAMS[program], *arguments], log, folder, env)
        figures = {"wall_seconds": used.wall_seconds, "cpu_seconds": used.cpu_seconds}
        figures["total_bytes"] = used.total_bytes
        for file in (folder / PREDICTED, folder / SUBMISSION):
            if file.exists():
                if not (case.trained or case.before):
                    figures["error"] = error(pd.read_csv(file), pd.read_parquet(folder / TEST).y)
                file.unlink()
        return figures


def error(predicted: pd.DataFrame, truth: pd.Series) -> float:
    """The root mean square error, or the share of wrong classes."""
    if pd.api.types.is_numeric_dtype(truth):
        return float(((predicted.y - truth) ** 2).mean(skipna=False) ** 0.5)
    if "y" in predicted:
        return float((predicted.y != truth).mean())
    return float((predicted.filter(regex="^y_").idxmax(axis=1) != "y_" + truth).mean())


def _local(case: Case, folder: Path) -> Path:
    return folder / case.data.removeprefix(f"s3://{s3.BUCKET}/").removesuffix("/*.csv")
