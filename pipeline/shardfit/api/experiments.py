"""The functions behind `shardfit blend` and `shardfit runs`."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Unpack

from shardfit.api.training import load
from shardfit.launch import Where, cluster_options, start_imports
from shardfit.storage import Location
from shardfit_cluster import Progress

if TYPE_CHECKING:
    from shardfit.experiments.listing import Listed
    from shardfit.serving.run import Run


def blend(
    runs: Iterable["Location | Run"],
    *,
    out: Location,
    mean: bool = False,
    cache: Location | None = None,
    quiet: bool = False,
    **where: Unpack[Where],
) -> "Run":
    """Combine finished runs into one that needs none of them, without training again.

    Their weights are fitted to their held-out predictions, or with `mean` are equal.
    """
    options = cluster_options(where)
    start_imports(options)
    from shardfit.experiments.blending import blend_runs
    from shardfit.serving.run import Run

    given = [runs] if isinstance(runs, str) else runs
    members = [load(run.place.url if isinstance(run, Run) else run) for run in given]
    with Progress(quiet) as progress:
        return blend_runs(members, out, mean, cache, options, progress)


def runs(folder: Location = ".") -> "list[Listed]":
    """The finished runs up to three folders down, oldest first.

    One that can't be read is told of on standard error.
    """
    from shardfit.experiments.listing import list_runs
    from shardfit.storage.place import Place

    listed, faults = list_runs(Place.at(folder))
    for fault in faults:
        print(fault, file=sys.stderr)
    return listed


def compare_runs(first: Location, second: Location) -> dict[str, tuple[Any, Any]]:
    """Where two runs' scores, data, recipes, commits and libraries differ, by dotted key."""
    from shardfit.experiments.listing import differences
    from shardfit.storage.place import Place

    return differences(Place.at(first), Place.at(second))
