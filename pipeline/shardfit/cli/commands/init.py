import sys
from typing import Annotated

from typer import Option

import shardfit
from shardfit.cli.options import Data

Ignore = Annotated[
    list[str] | None,
    Option(metavar="COLUMNS", help="Leave out columns, such as those unknown when predicting."),
]
Use = Annotated[
    list[str] | None,
    Option(metavar="COLUMNS", help="Use these columns even if they look like leaks or ids."),
]
Conditions = Annotated[
    list[str] | None,
    Option(metavar="CONDITION", help="Train on the rows that meet it: 'day >= 2026-01-01'."),
]


def init(
    data: Data,
    target: Annotated[str, Option(metavar="COLUMN", help="The column to predict.")],
    out: Annotated[
        str | None, Option(metavar="RECIPE", help="A new file for the recipe; else it is printed.")
    ] = None,
    ignore: Ignore = None,
    use: Use = None,
    metric: Annotated[str | None, Option(metavar="NAME", help="The metric to aim at.")] = None,
    where: Conditions = None,
) -> None:
    """Work out a recipe from a table, with comments, for you to edit."""
    recipe = shardfit.init(
        data,
        target=target,
        out=out,
        ignore=ignore or (),
        use=use or (),
        metric=metric,
        where=where or (),
    )
    if out is None:
        sys.stdout.write(recipe)
    else:
        print(f"Wrote {out}. Edit it, and give it to `shardfit train` as --recipe.")
