from typing import Annotated, Unpack

from typer import Argument, Option

import shardfit
from shardfit.cli.options import Cache, Json, NewRun, on_a_cluster
from shardfit.launch import Where


@on_a_cluster
def blend(
    runs: Annotated[list[str], Argument(metavar="RUN...", help="Finished runs on the same rows.")],
    out: NewRun,
    mean: Annotated[bool, Option("--mean", help="Weigh the runs equally.")] = False,
    cache: Cache = None,
    as_json: Json = False,
    **where: Unpack[Where],
) -> None:
    """Combine finished runs into a new one, without training again."""
    run = shardfit.blend(runs, out=out, mean=mean, cache=cache, **where)
    from shardfit.cli.summaries.training import print_summary

    print_summary(run, as_json)
