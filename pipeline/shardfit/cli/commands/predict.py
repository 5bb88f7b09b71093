from typing import Annotated, Unpack

from typer import Option

import shardfit
from shardfit.cli.options import Cache, Data, RunFolder, Strict, TableOut, on_a_cluster
from shardfit.launch import Where
from shardfit_cluster.errors import without_credentials


@on_a_cluster
def predict(
    run: RunFolder,
    data: Data,
    out: TableOut,
    interval: Annotated[
        float | None,
        Option(metavar="LEVEL", help="Add a range that holds this share of truths, such as 0.8."),
    ] = None,
    strict: Strict = False,
    cache: Cache = None,
    **where: Unpack[Where],
) -> None:
    """Write a prediction for each row of a table."""
    rows = shardfit.load(run).write_predictions(
        data, out, interval=interval, strict=strict, cache=cache, **where
    )
    print(f"Wrote {rows:,} predictions to {without_credentials(out)}")
