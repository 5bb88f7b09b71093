"""The arguments and options that commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, Literal

from typer import Argument, Option

Data = Annotated[str, Argument(metavar="DATA", help="A file, folder, glob or URL.")]
RunFolder = Annotated[str, Argument(metavar="RUN", help="A finished run's folder or URL.")]
NewRun = Annotated[str, Option(metavar="RUN", help="A new folder or URL for the run.")]
Preset = Annotated[
    Literal["fast", "balanced", "best"], Option(help="Which of the recipe's models to train.")
]
TableOut = Annotated[str, Option(metavar="FILE", help="A .csv, .tsv or .parquet file to write.")]
Strict = Annotated[
    bool, Option("--strict", help="Fail if a column's missing or unseen values have jumped.")
]
Json = Annotated[bool, Option("--json", help="Print the results as one JSON object.")]
Cache = Annotated[
    str | None,
    Option(metavar="FOLDER", help="Where stages are stored: by default, beside the run."),
]

_CLUSTER_OPTIONS = {
    "workers": (int, "N", "Local workers to start (4), or the most to take from a cluster."),
    "memory_limit": (str, "SIZE", "Memory for each local worker, such as 2GB."),
    "scheduler": (str, "ADDRESS", "Use the Dask cluster running at this address."),
    "cluster": (str, "PROFILE", "Start the cluster that this TOML file describes."),
}


def on_a_cluster(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options that choose a cluster, in place of its `**keywords`."""

    @wraps(command)
    def with_options(**given: Any) -> None:
        command(**given)

    *own, _ = inspect.signature(command).parameters.values()
    shared = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[kind | None, Option(metavar=metavar, help=text)],
        )
        for name, (kind, metavar, text) in _CLUSTER_OPTIONS.items()
    ]
    with_options.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    # Typer reads these too, and `**keywords` may be named like one of the options.
    with_options.__annotations__ = {each.name: each.annotation for each in [*own, *shared]}
    return with_options
