"""The functions behind the commands. They import the pipeline only once workers are on the way."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Unpack

from shardfit.launch import Where, cluster_options, start_imports
from shardfit_cluster import Progress

if TYPE_CHECKING:
    from shardfit.run import Run

Location = str | os.PathLike[str]
CACHE_LIMIT = "20GB"


def train(
    data: Location,
    *,
    recipe: Location | Mapping[str, Any],
    out: Location,
    preset: str = "balanced",
    metric: str | None = None,
    seed: int | None = None,
    predict: Location | None = None,
    cache: Location | None = None,
    cache_limit: str = CACHE_LIMIT,
    quiet: bool = False,
    **where: Unpack[Where],
) -> "Run":
    """Train a recipe's models on a table, blend them, and store the run in the folder `out`.

    `metric` and `seed` replace the recipe's. With `predict`, that table's predictions go to
    `submission.csv` in the run. Stages that the cache already holds are reused.
    """
    options = cluster_options(where)
    start_imports(options, all_models=preset != "fast")
    from shardfit.job import run_job
    from shardfit.recipe_file import read_recipe

    chosen = read_recipe(recipe, metric=metric, seed=seed).for_preset(preset)
    with Progress(quiet) as progress:
        return run_job(data, chosen, preset, out, predict, cache, cache_limit, options, progress)


def load(run: Location) -> "Run":
    """Open a finished run, having checked that it is whole. Nothing in it is executed."""
    from shardfit.run import Run
    from shardfit.run_folder import read_manifest
    from shardfit.storage import Place

    place = Place.at(run)
    return Run(place, read_manifest(place))
