from typing import Annotated, Literal, Unpack

from typer import Option

import shardfit
from shardfit.cli.options import Cache, Data, Json, Preset, on_a_cluster
from shardfit.launch import Where


@on_a_cluster
def tune(
    data: Data,
    recipe: Annotated[str, Option(metavar="FILE", help="The job's TOML recipe.")],
    out: Annotated[str, Option(metavar="RECIPE", help="A new file for the winning recipe.")],
    preset: Preset = "balanced",
    search: Annotated[
        Literal["grid", "random", "adaptive"] | None, Option(help="Replace the recipe's search.")
    ] = None,
    trials: Annotated[int | None, Option(metavar="N", help="The most for each model.")] = None,
    seconds: Annotated[
        float | None, Option(metavar="S", help="Start no trials after this long a search.")
    ] = None,
    cache: Cache = None,
    as_json: Json = False,
    **where: Unpack[Where],
) -> None:
    """Search for the models' best settings, and write them into a copy of the recipe."""
    tuned = shardfit.tune(
        data,
        recipe=recipe,
        out=out,
        preset=preset,
        search=search,
        trials=trials,
        seconds=seconds,
        cache=cache,
        **where,
    )
    from shardfit.cli.summaries.tuning import print_tuned
    from shardfit.storage.place import Place

    print_tuned(tuned, str(Place.at(out)), as_json)
