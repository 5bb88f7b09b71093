from typing import Annotated

from typer import Option

import shardfit
from shardfit.cli.options import RunFolder


def export(
    run: RunFolder,
    out: Annotated[str, Option(metavar="MODEL", help="A new folder or URL for the model.")],
) -> None:
    """Write a run's model alone, for `shardfit.load` to open elsewhere."""
    place = shardfit.load(run).export(out).place
    print(f"Wrote the model to {place} ({sum(place.sizes().values()) / 1e6:,.1f} MB)")
