"""The function behind `shardfit tune`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Unpack

from shardfit.launch import Where, cluster_options, start_imports
from shardfit.storage import Location
from shardfit_cluster import Progress

if TYPE_CHECKING:
    from shardfit.recipes.tuning import Tuned


def tune(
    data: Location,
    *,
    recipe: Location | Mapping[str, Any],
    out: Location,
    preset: str = "balanced",
    search: str | None = None,
    trials: int | None = None,
    seconds: float | None = None,
    cache: Location | None = None,
    quiet: bool = False,
    **where: Unpack[Where],
) -> "Tuned":
    """Search the settings of a preset's models, and write the winning recipe to the file `out`.

    `search`, `trials` and `seconds` replace those keys of the recipe's `[tune]` table. Repeating an
    interrupted call goes on from its last finished round.
    """
    options = cluster_options(where)
    start_imports(options, all_models=preset != "fast")
    from pydantic import ValidationError

    from shardfit.errors import InputError
    from shardfit.recipes.file import read_recipe
    from shardfit.recipes.tuning import Tune
    from shardfit.storage.cache import cache_place
    from shardfit.storage.place import Place
    from shardfit.tuning.job import run_tuning
    from shardfit.tuning.writing import as_written

    whole = read_recipe(recipe)
    given = {"search": search, "trials": trials, "seconds": seconds}
    replaced = {key: value for key, value in given.items() if value is not None}
    try:
        settings = Tune.model_validate(dict(whole.tune or Tune()) | replaced)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"--{fault['loc'][0]}: {fault['msg']}, not {fault['input']!r}.") from None
    chosen, file = whole.for_preset(preset).model_copy(update={"tune": settings}), Place.at(out)
    stages = cache_place(cache, file)
    with Progress(quiet) as progress:
        return run_tuning(data, chosen, as_written(recipe), file, stages, options, progress)
