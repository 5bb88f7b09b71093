from typing import Annotated, Unpack

from typer import Option

import shardfit
from shardfit.cli.options import Cache, Data, on_a_cluster
from shardfit.launch import Where
from shardfit_cluster.errors import without_credentials


@on_a_cluster
def profile(
    data: Data,
    target: Annotated[str, Option(metavar="COLUMN", help="The column to be predicted.")],
    out: Annotated[str, Option(metavar="FILE", help="The .html file to write.")],
    recipe: Annotated[
        str | None, Option(metavar="FILE", help="Read the table as this recipe does.")
    ] = None,
    cache: Cache = None,
    **where: Unpack[Where],
) -> None:
    """Describe a table's columns, and how each relates to the target, in one HTML page."""
    shardfit.profile(data, target=target, out=out, recipe=recipe, cache=cache, **where)
    print(f"Wrote {without_credentials(out)}")
