"""The table that ends a training command."""

import json
from collections.abc import Iterator
from dataclasses import asdict

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

from shardfit import run_folder
from shardfit.serving.run import Run

_CLASSES_SHOWN = 5
_FILES = {
    run_folder.REPORT: "Report",
    run_folder.SUBMISSION: "Predictions",
    run_folder.PREDICTIONS: "Held-out predictions",
    run_folder.SET_ASIDE: "Rows set aside",
    run_folder.PERFORMANCE: "Dask's performance report",
}


def print_summary(run: Run, as_json: bool = False) -> None:
    if as_json:
        print(json.dumps(asdict(run.results) | {"run": str(run.place)}))
        return
    results, rows = run.results, run.results.rows
    table = Table("model", "kind", box=box.SIMPLE_HEAD)
    for heading in (results.metric, "weight", "time"):
        table.add_column(heading, justify="right")
    naive = "class shares" if results.classes else "training mean"
    table.add_row("baseline", naive, f"{results.baseline:.4f}")
    for name, model in results.models.items():
        score = "" if model.score is None else f"{model.score:.4f}"
        weight = "" if model.weight is None else f"{model.weight:.2f}"
        time = "reused" if f"fit {name}" in results.reused else f"{model.seconds:.1f} s"
        table.add_row(name, model.kind.replace("_", " "), score, weight, time)
    table.add_row("blend", "", f"{results.score:.4f}", style="bold")

    counts = f"Used {rows['used']:,} of {rows['read']:,} rows."
    if rows["filtered"]:
        counts += f" {rows['filtered']:,} failed {' and '.join(run.manifest.design.recipe.keep)}."
    if rows["set_aside"]:
        counts += f" {rows['set_aside']:,} were set aside as unreadable."
    files = [(title, run.place / name) for name, title in _FILES.items()]
    console = Console(markup=False, emoji=False, highlight=False)
    console.print(table)
    for line in _class_lines(run):
        console.print(line, soft_wrap=True)
    for line in (
        f"Scores are on {rows['held_out']:,} held-out rows ({results.validation}).",
        counts,
        *results.notes,
        f"Run: {run.place}",
        *(f"{title}: {file}" for title, file in files if file.exists()),
    ):
        console.print(line, soft_wrap=True)


def _class_lines(run: Run) -> Iterator[str]:
    """The classes that cost most, and the commonest mistakes. `--json` has them all."""
    if (classes := run.results.classes) is None:
        return
    labels, confusion = classes.labels, np.array(classes.confusion)
    if (threshold := run.manifest.design.blend.threshold) is not None:
        yield f"Class {labels[-1]} is chosen from a probability of {threshold:.3f}."
    rows = confusion.sum(axis=1)
    costliest = np.argsort(-rows * np.array(classes.losses))[:_CLASSES_SHOWN]
    losses = (f"{labels[at]}: {classes.losses[at]:.2f} on {rows[at]:,} rows" for at in costliest)
    yield f"Log loss by class, costliest first: {'; '.join(losses)}."
    np.fill_diagonal(confusion, 0)
    commonest = np.argsort(-confusion, axis=None)[
        : min(_CLASSES_SHOWN, np.count_nonzero(confusion))
    ]
    if len(commonest) and len(labels) > 2:
        pairs = zip(*np.unravel_index(commonest, confusion.shape), strict=True)
        mistakes = (f"{labels[a]} as {labels[b]} ({confusion[a, b]:,})" for a, b in pairs)
        yield f"Most confused: {'; '.join(mistakes)}."
