import json
from dataclasses import asdict
from typing import Annotated, Unpack

from typer import Option

import shardfit
from shardfit.cli.options import Cache, Data, Json, RunFolder, Strict, on_a_cluster
from shardfit.launch import Where


@on_a_cluster
def evaluate(
    run: RunFolder,
    data: Data,
    against: Annotated[
        str | None, Option(metavar="RUN", help="Compare with this run on the same rows.")
    ] = None,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Show error and bias for each value of it.")
    ] = None,
    strict: Strict = False,
    cache: Cache = None,
    as_json: Json = False,
    **where: Unpack[Where],
) -> None:
    """Score a run on a table that has the target."""
    other = None if against is None else shardfit.load(against)
    result = shardfit.load(run).evaluate(
        data, against=other, by=by, strict=strict, cache=cache, **where
    )
    if as_json:
        print(json.dumps(asdict(result)))
    else:
        from shardfit.cli.summaries.evaluation import print_evaluation

        print_evaluation(result, by)
