from typing import Annotated, Unpack

from typer import Option

from shardfit.cli.options import on_a_cluster
from shardfit.launch import Where


@on_a_cluster
def demo(
    rows: Annotated[int, Option(metavar="N", min=100, help="Listings to generate.")] = 60_000,
    out: Annotated[str | None, Option(metavar="RUN", help="A new folder (runs/demo).")] = None,
    **where: Unpack[Where],
) -> None:
    """Price synthetic listings, to see the whole job without any data."""
    from shardfit.api.demo import run_demo
    from shardfit.cli.summaries.training import print_summary

    print_summary(run_demo(rows, out, **where))
    print("These listings are synthetic: their scores say nothing about real data.")
