"""The table that ends a training command."""

from rich import box
from rich.console import Console
from rich.table import Table

from shardfit import run_folder
from shardfit.run import Run

_FILES = {
    run_folder.SUBMISSION: "Predictions",
    run_folder.PREDICTIONS: "Held-out predictions",
    run_folder.SET_ASIDE: "Rows set aside",
    run_folder.PERFORMANCE: "Dask's performance report",
}


def print_summary(run: Run) -> None:
    results, rows = run.results, run.results.rows
    table = Table("model", "kind", box=box.SIMPLE_HEAD)
    for heading in (results.metric, "weight", "time"):
        table.add_column(heading, justify="right")
    table.add_row("baseline", "training mean", f"{results.baseline:.4f}")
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
    for line in (
        f"Scores are on {rows['held_out']:,} held-out rows ({results.validation}).",
        counts,
        *results.notes,
        f"Run: {run.place}",
        *(f"{title}: {file}" for title, file in files if file.exists()),
    ):
        console.print(line, soft_wrap=True)
