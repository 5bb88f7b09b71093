from typing import Annotated, Unpack

from typer import Option

from shardfit import api
from shardfit.cli.options import Cache, Data, RunFolder, on_a_cluster
from shardfit.launch import Where
from shardfit_cluster.errors import without_credentials


@on_a_cluster
def predict(
    run: RunFolder,
    data: Data,
    out: Annotated[str, Option(metavar="FILE", help="A .csv, .tsv or .parquet file to write.")],
    cache: Cache = None,
    **where: Unpack[Where],
) -> None:
    """Write a prediction for each row of a table."""
    rows = api.load(run).write_predictions(data, out, cache=cache, **where)
    print(f"Wrote {rows:,} predictions to {without_credentials(out)}")
