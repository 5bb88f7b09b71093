import json
from dataclasses import asdict
from typing import Unpack

from shardfit import api
from shardfit.cli.options import Cache, Data, Json, RunFolder, on_a_cluster
from shardfit.launch import Where


@on_a_cluster
def evaluate(
    run: RunFolder, data: Data, cache: Cache = None, as_json: Json = False, **where: Unpack[Where]
) -> None:
    """Score a run on a table that has the target."""
    result = api.load(run).evaluate(data, cache=cache, **where)
    if as_json:
        print(json.dumps(asdict(result)))
    else:
        print(
            f"{result.metric} {result.score:.4f} on {result.rows:,} rows "
            f"({result.filtered:,} more filtered out, {result.set_aside:,} unreadable)"
        )
