"""The table that ends a tuning command."""

import json
from collections import Counter

from rich import box
from rich.console import Console
from rich.table import Table

from shardfit.recipes.tuning import Tuned


def print_tuned(tuned: Tuned, out: str, as_json: bool) -> None:
    if as_json:
        print(json.dumps(tuned.model_dump(mode="json") | {"winners": tuned.winners, "recipe": out}))
        return
    table = Table("model", "trials", "as given", "best", "settings", box=box.SIMPLE_HEAD)
    for name, settings in tuned.winners.items():
        trials = [trial for trial in tuned.trials if trial.model == name]
        states = Counter(trial.state for trial in trials)
        compared = trials[0], next(trial for trial in trials if trial.won)
        table.add_row(
            name,
            ", ".join(f"{count} {state}" for state, count in states.items()),
            *("failed" if t.validation is None else f"{t.validation:.4f}" for t in compared),
            ", ".join(f"{key} = {json.dumps(value)}" for key, value in settings.items()),
        )
    console = Console(markup=False, emoji=False, highlight=False)
    console.print(table)
    for line in (
        "Those scores chose the winners, so they flatter them.",
        f"On {tuned.rows:,} rows that no trial saw, the blend's {tuned.metric} is "
        f"{tuned.score:.4f}, and was {tuned.untuned_score:.4f} as given.",
        f"Recipe: {out}",
    ):
        console.print(line, soft_wrap=True)
