"""The `shardfit` command: a thin layer over the Python API."""

import atexit
import gc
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


def run() -> None:
    """`main` as a process of its own, which can spare itself a second of garbage collection."""
    # Libraries make a million lasting objects as they load, and none is worth freeing at the end.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    main()
