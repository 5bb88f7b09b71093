from typing import Annotated, Unpack

from typer import Option

from shardfit import api
from shardfit.cli.options import Cache, Data, Json, NewRun, Preset, on_a_cluster
from shardfit.launch import Where


@on_a_cluster
def train(
    data: Data,
    recipe: Annotated[str, Option(metavar="FILE", help="The job's TOML recipe.")],
    out: NewRun,
    preset: Preset = "balanced",
    metric: Annotated[
        str | None, Option(metavar="NAME", help="Replace the recipe's metric.")
    ] = None,
    predict: Annotated[
        str | None, Option(metavar="DATA", help="Also predict this table, into the run.")
    ] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Replace the models' seed.")] = None,
    cache: Cache = None,
    cache_limit: Annotated[
        str, Option(metavar="SIZE", help="What the cache may keep after the job.")
    ] = api.CACHE_LIMIT,
    as_json: Json = False,
    **where: Unpack[Where],
) -> None:
    """Train a recipe's models, blend them and store the run."""
    run = api.train(
        data,
        recipe=recipe,
        out=out,
        preset=preset,
        metric=metric,
        seed=seed,
        predict=predict,
        cache=cache,
        cache_limit=cache_limit,
        **where,
    )
    from shardfit.report.summary import print_summary

    print_summary(run, as_json)
