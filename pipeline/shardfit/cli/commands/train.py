from typing import Annotated, Unpack

from typer import Option

import shardfit
from shardfit.cli.commands.init import Conditions, Ignore, Use
from shardfit.cli.options import Cache, Data, Json, NewRun, Preset, on_a_cluster
from shardfit.launch import Where
from shardfit.storage import CACHE_LIMIT


@on_a_cluster
def train(
    data: Data,
    out: NewRun,
    recipe: Annotated[str | None, Option(metavar="FILE", help="The job's TOML recipe.")] = None,
    target: Annotated[
        str | None, Option(metavar="COLUMN", help="Predict this column, with no recipe.")
    ] = None,
    ignore: Ignore = None,
    use: Use = None,
    preset: Preset = "balanced",
    metric: Annotated[
        str | None, Option(metavar="NAME", help="Replace the recipe's metric.")
    ] = None,
    predict: Annotated[
        str | None, Option(metavar="DATA", help="Also predict this table, into the run.")
    ] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Replace the models' seed.")] = None,
    folds: Annotated[int | None, Option(metavar="K", help="Validate on K folds.")] = None,
    refit: Annotated[
        bool | None, Option(help="Whether to train again on all rows after scoring.")
    ] = None,
    where: Conditions = None,
    sample: Annotated[
        float | None, Option(metavar="SHARE", help="Train on this share of the rows, such as 0.02.")
    ] = None,
    cache: Cache = None,
    cache_limit: Annotated[
        str, Option(metavar="SIZE", help="What the cache may keep after the job.")
    ] = CACHE_LIMIT,
    as_json: Json = False,
    **cluster: Unpack[Where],
) -> None:
    """Train models, with a recipe or just a target, blend them and store the run."""
    run = shardfit.train(
        data,
        recipe=recipe,
        target=target,
        out=out,
        ignore=ignore or (),
        use=use or (),
        folds=folds,
        refit=refit,
        where=where or (),
        sample=sample,
        preset=preset,
        metric=metric,
        seed=seed,
        predict=predict,
        cache=cache,
        cache_limit=cache_limit,
        **cluster,
    )
    from shardfit.cli.summaries.training import print_summary

    print_summary(run, as_json)
