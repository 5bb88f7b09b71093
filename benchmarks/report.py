"""Turn trials into figures, and figures into tables and JSON."""

import json
import platform
from collections import defaultdict
from dataclasses import asdict
from importlib.metadata import distributions
from pathlib import Path
from statistics import median
from typing import Any

import psutil
from joblib import cpu_count
from rich import box
from rich.table import Column, Table

from benchmarks.trial import Trial

Figures = dict[str, Any]

LIBRARIES = {"shardfit", "dask", "dask-ml", "numba", "scikit-learn", "torch", "vowpalwabbit"}
YARDSTICKS = ["vowpal", "winners"]
# Each figure's heading, format and unit.
COLUMNS = {
    "train_rows": ("Rows", "{:,.0f}", 1),
    "rmsle": ("RMSLE", "{:.4f}", 1),
    "lead_over_winners": ("Lead over\nwinners", "{:+.4f}", 1),
    "wall_seconds": ("Wall\ns", "{:.1f}", 1),
    "cpu_seconds": ("CPU\ns", "{:.1f}", 1),
    "total_bytes": ("Total\nGB", "{:.2f}", 1e9),
    "private_bytes": ("Private\nGB", "{:.2f}", 1e9),
    "largest_process_bytes": ("Largest\nGB", "{:.2f}", 1e9),
    "usual_wall_seconds": ("Usual\ns", "{:.1f}", 1),
    "usual_cpu_seconds": ("Usual\nCPU s", "{:.1f}", 1),
    "speed": ("Speed", "{:.2f}x", 1),
    "growth": ("Growth", "{:.1f}x", 1),
    "error": ("Error", "{:.3f}", 1),
    "usual_error": ("Usual\nerror", "{:.3f}", 1),
    **{f"speed_vs_{name}": (f"Speed vs\n{name}", "{:.2f}x", 1) for name in YARDSTICKS},
}
USAGE = ["wall_seconds", "cpu_seconds", "total_bytes", "private_bytes", "largest_process_bytes"]
COMPARISON = ["rmsle", *USAGE, *(f"speed_vs_{name}" for name in YARDSTICKS)]
CASES = [
    "train_rows",
    "wall_seconds",
    "usual_wall_seconds",
    "speed",
    "growth",
    "error",
    "usual_error",
]
GROWTH = ["train_rows", "rmsle", "lead_over_winners", "wall_seconds", "speed_vs_winners"]


def summarise(trials: list[Trial]) -> list[Figures]:
    """Take the median of each entry's repeats, and set it against peers on the same rows."""
    repeats = defaultdict(list)
    for trial in trials:
        figures = {"rmsle": trial.rmsle, **asdict(trial.measurement)}
        repeats[trial.entry, trial.train_rows].append(figures)
    summary = {
        (entry, rows): {"entry": entry, "train_rows": rows}
        | {key: median(run[key] for run in runs) for key in ["rmsle", *USAGE]}
        for (entry, rows), runs in repeats.items()
    }
    for (_, rows), figures in summary.items():
        for name in YARDSTICKS:
            if peer := summary.get((name, rows)):
                figures[f"speed_vs_{name}"] = peer["wall_seconds"] / figures["wall_seconds"]
                figures[f"lead_over_{name}"] = peer["rmsle"] - figures["rmsle"]
    return list(summary.values())


def table(rows: list[Figures], keys: list[str], title: str | None = None) -> Table:
    """Lay out the figures named by `keys`, leaving out those that no row has."""
    shown = {key: COLUMNS[key] for key in keys if any(key in row for row in rows)}
    headings = (Column(heading, justify="right") for heading, _, _ in shown.values())
    result = Table("", *headings, title=title, box=box.SIMPLE_HEAD, padding=0)
    for row in rows:
        cells = (
            style.format(row[key] / unit) if key in row else ""
            for key, (_, style, unit) in shown.items()
        )
        result.add_row(row["entry"], *cells)
    return result


def line(figures: Figures) -> str:
    """A case's figures, to show while the others run."""
    shown = (
        f"{' '.join(heading.lower().split())} {style.format(figures[key] / unit)}"
        for key, (heading, style, unit) in COLUMNS.items()
        if key in figures
    )
    return f"{figures['entry']}: {', '.join(shown)}"


def write_json(path: Path, **content: Any) -> None:
    """Save figures together with the machine and the versions that they hold for."""
    machine = {
        "platform": platform.platform(),
        "cores": cpu_count(),
        "memory_bytes": psutil.virtual_memory().total,
        "python": platform.python_version(),
        "versions": {d.name: d.version for d in distributions() if d.name in LIBRARIES},
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"machine": machine, **content}, indent=2, default=asdict) + "\n")
