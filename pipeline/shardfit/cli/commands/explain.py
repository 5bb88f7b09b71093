from typing import Annotated, Unpack

from typer import Option

import shardfit
from shardfit.cli.options import Cache, Data, RunFolder, TableOut, on_a_cluster
from shardfit.launch import Where
from shardfit_cluster.errors import without_credentials


@on_a_cluster
def explain(
    run: RunFolder,
    data: Data,
    out: TableOut,
    top: Annotated[int, Option(metavar="N", min=1, help="Words and fields for each row.")] = 10,
    cache: Cache = None,
    **where: Unpack[Where],
) -> None:
    """Write the words and fields that moved each row's prediction most."""
    single = shardfit.load(run).write_explanations(data, out, top=top, cache=cache, **where)
    if single:
        print(single)
    print(f"Wrote the explanations to {without_credentials(out)}")
