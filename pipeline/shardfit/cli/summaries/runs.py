"""What `shardfit runs` prints."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from shardfit.experiments.listing import Listed

_WIDTH_IN_A_PIPE = 1_000  # so that no cell is cut short


def print_runs(runs: Sequence[Listed], folder: str) -> None:
    if not runs:
        print(f"There are no finished runs in {folder}.")
        return
    rows = (
        [
            run.run.removeprefix(f"{folder}/"),
            f"{run.metric} {run.score:.4f}",
            run.created[:16].replace("T", " "),
            f"{run.seconds:.0f} s",
            run.data_fingerprint[:8],
            f"{run.recipe} {run.preset}",
            str(run.seed),
            str(run.git or ""),
        ]
        for run in runs
    )
    _print(["run", "score", "made (UTC)", "took", "data", "recipe", "seed", "git"], rows)


def print_differences(found: Mapping[str, tuple[Any, Any]], first: str, second: str) -> None:
    if found:
        _print(["", first, second], ([key, *map(_shown, pair)] for key, pair in found.items()))
    else:
        print(f"{first} and {second} have the same data, recipe, code and scores.")


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    return "" if value is None else json.dumps(value, ensure_ascii=False)


def _print(headings: list[str], rows: Iterable[list[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _WIDTH_IN_A_PIPE
    console.print(table)
