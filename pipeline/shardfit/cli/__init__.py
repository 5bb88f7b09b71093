"""The `shardfit` command: a thin layer over the Python API."""

import pkgutil
import sys
from importlib import import_module

import typer

from shardfit.cli import commands
from shardfit.errors import InputError
from shardfit_cluster import ClusterError

app = typer.Typer(
    help="Train blended models on tables of text, categories and numbers, on a Dask cluster.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in pkgutil.iter_modules(commands.__path__):
    app.command()(getattr(import_module(f"{commands.__name__}.{module.name}"), module.name))


def main() -> None:
    """Exit with 2 and one message where the user's input is at fault."""
    try:
        app()
    except (InputError, ClusterError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
