"""Which runs may be blended, under what names, and the recipe of their blend."""

import re
from collections.abc import Callable, Sequence

from shardfit.errors import InputError
from shardfit.experiments.alignment import held_out_files
from shardfit.recipes.recipe import Recipe
from shardfit.serving.run import Run
from shardfit.settings import BLEND

_MOST_NAME_LETTERS = 60
_OWN_TO_A_MEMBER = "tables", "clean", "features", "models", "presets", "tune", "tuned", "blend_of"


def _recipe(run: Run) -> Recipe:
    return run.manifest.design.recipe


_MUST_MATCH: dict[str, Callable[[Run], object]] = {
    "targets": lambda run: _recipe(run).target,
    "metrics": lambda run: _recipe(run).metric,
    "classes": lambda run: run.results.classes and run.results.classes.labels,
    "numbers of rows": lambda run: run.results.rows["used"],
    "keys": lambda run: _recipe(run).key,
    "ways to roll rows up": lambda run: _recipe(run).rolls_up,
    "[read] tables": lambda run: _recipe(run).read.model_dump(exclude_defaults=True),
    "folds": lambda run: run.results.validation,
}


def check_blendable(runs: Sequence[Run]) -> None:
    """Whatever the manifests can tell. The rows themselves are compared as they are aligned."""
    if len(runs) < 2:
        raise InputError(f"A blend takes at least two runs, not {len(runs)}.")
    for at, run in enumerate(runs):
        if any(run.place.is_same_as(earlier.place) for earlier in runs[:at]):
            raise InputError(f"The run {run.place} is given twice.")
        if not held_out_files(run):
            raise InputError(
                f"{run.place} has no held-out predictions to blend by. If it is an exported "
                "model, give the run that it came from."
            )
        for what, of in _MUST_MATCH.items():
            if of(run) != of(runs[0]):
                raise InputError(
                    f"{runs[0].place} and {run.place} can't be blended: their {what} differ, "
                    f"{of(runs[0])!r} and {of(run)!r}. Train one again to match the other."
                )


def by_name(runs: Sequence[Run]) -> dict[str, Run]:
    """Names come from the runs' folders, and differ even where case doesn't count."""
    named: dict[str, Run] = {}
    for run in runs:
        stem = re.sub(r"[^A-Za-z0-9_-]", "_", run.place.name)[:_MOST_NAME_LETTERS]
        name = stem = stem if stem[0].isalpha() else f"run-{stem}"
        copies = 1
        while name.lower() in {BLEND, *map(str.lower, named)}:
            copies += 1
            name = f"{stem}-{copies}"
        named[name] = run
    return named


def blend_recipe(runs: dict[str, Run]) -> Recipe:
    members = {name: _recipe(run) for name, run in runs.items()}
    first = next(iter(members.values()))
    shared = {key: value for key, value in first if key not in _OWN_TO_A_MEMBER}
    ids = tuple(dict.fromkeys(name for recipe in members.values() for name in recipe.id or ()))
    return Recipe.model_validate(shared | {"id": ids or None, "blend_of": members})
