"""`train`, `init` and `load`. They import the pipeline only once workers are on the way."""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, Unpack

from shardfit.api.temporary import TemporaryRun
from shardfit.errors import InputError
from shardfit.launch import Where, cluster_options, start_imports, with_client_of
from shardfit.storage import CACHE_LIMIT, Location
from shardfit_cluster import Progress

if TYPE_CHECKING:
    from shardfit.serving.run import Run


def train(
    data: Any,
    *,
    recipe: Location | Mapping[str, Any] | None = None,
    target: str | None = None,
    out: Location | None = None,
    ignore: str | Sequence[str] = (),
    use: str | Sequence[str] = (),
    preset: str = "balanced",
    metric: str | None = None,
    seed: int | None = None,
    folds: int | None = None,
    refit: bool | None = None,
    where: str | Sequence[str] = (),
    sample: float | None = None,
    predict: Location | None = None,
    cache: Location | None = None,
    cache_limit: str = CACHE_LIMIT,
    quiet: bool = False,
    **cluster: Unpack[Where],
) -> "Run":
    """Train models on a location or a pandas, Arrow or Dask frame, and blend them into a run.

    Give a `recipe`, or a `target` to have one worked out from the data. That leaves out the
    columns to `ignore`, and evident leaks unless they are in `use`.
    `metric`, `seed`, `folds`, `refit`, `where` and `sample` override the recipe. With `predict`,
    that table's predictions go to `submission.csv` in the run. Without `out`, the run is in a
    temporary folder that lasts as long as the object returned.
    """
    options = cluster_options(with_client_of(data, cluster))
    start_imports(options, all_models=preset != "fast")
    from shardfit.inference.request import Request
    from shardfit.job import run_job

    request = Request(
        recipe,
        target,
        _listed(ignore),
        _listed(use),
        metric,
        seed,
        folds,
        refit,
        _listed(where),
        sample,
    )
    with TemporaryRun() if out is None else nullcontext() as temporary, Progress(quiet) as progress:
        folder = temporary.folder if temporary else out
        assert folder is not None
        run = run_job(data, request, preset, folder, predict, cache, cache_limit, options, progress)
        return temporary.lasting_as_long_as(run) if temporary else run


def init(
    data: Location,
    *,
    target: str,
    out: Location | None = None,
    ignore: str | Sequence[str] = (),
    use: str | Sequence[str] = (),
    metric: str | None = None,
    where: str | Sequence[str] = (),
) -> str:
    """The recipe that `train` would work out, as TOML with comments, also written to `out`."""
    from shardfit.inference.commented import commented_recipe
    from shardfit.inference.request import Request
    from shardfit.storage.disk import explaining_storage_faults
    from shardfit.storage.place import Place
    from shardfit.tables.ingest import Listing

    request = Request(
        target=target, ignore=_listed(ignore), use=_listed(use), metric=metric, where=_listed(where)
    )
    if out is not None and Place.at(out).exists():
        raise InputError(f"{Place.at(out)} exists already. Remove it, or choose another --out.")
    choices = request.infer(Listing.of(os.fspath(data)))
    request.apply(choices.recipe)
    if request.where:
        choices.recipe.setdefault("read", {})["where"] = request.where
    text = commented_recipe(choices)
    if out is not None:
        with explaining_storage_faults():
            Place.at(out).write_bytes(text.encode())
    return text


def load(run: Location) -> "Run":
    """Open a finished run, having checked that it is whole. Nothing in it is executed."""
    from shardfit.serving.run import Run

    return Run.open(run)


def _listed(given: str | Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else [str(each) for each in given]
