"""The function behind `shardfit profile`. It imports the pipeline only when it is called."""

import os
from collections.abc import Mapping
from typing import Any, Unpack

from shardfit.launch import Where, cluster_options
from shardfit.storage import Location
from shardfit_cluster import Progress


def profile(
    data: Location,
    *,
    target: str,
    out: Location,
    recipe: Location | Mapping[str, Any] | None = None,
    cache: Location | None = None,
    quiet: bool = False,
    **where: Unpack[Where],
) -> None:
    """Write one HTML page that describes a table's columns, and how each relates to the target.

    A `recipe` gives its `[read]` settings and, if it has this target, whether that has classes.
    """
    options = cluster_options(where)
    from shardfit.profiling.job import write_profile

    with Progress(quiet) as progress:
        write_profile(os.fspath(data), target, out, recipe, cache, options, progress)
