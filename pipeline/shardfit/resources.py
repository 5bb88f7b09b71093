"""The packages, memory and disk that a job needs, judged before the work is done."""

import errno
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import distributions

from shardfit.cache import Cache
from shardfit.errors import InputError
from shardfit.models.model import WORKER_BYTES
from shardfit.recipe import Recipe
from shardfit.tables.ingest import Source

_PAUSE_SHARE = 0.8  # Dask pauses a worker that holds more of its limit than this
_MOST_OUTPUTS = 100
_PLAIN_TEXT = ".csv", ".tsv", ".txt", ".jsonl"
_COMPRESSION = 4
_DISK_PER_BYTE = 8
_REFUSALS = PermissionError, NotADirectoryError, FileExistsError

MEMORY_TO_PREDICT = int(WORKER_BYTES / _PAUSE_SHARE)


def packages() -> list[str]:
    """The distributions whose versions a run records. XGBoost is published under two names."""
    xgboost = [name for name in ("xgboost", "xgboost-cpu") if any(distributions(name=name))]
    return ["shardfit", *xgboost, "dask", "dask-ml", "numba", "numpy", "pyarrow", "scikit-learn"]


def memory_per_worker(recipe: Recipe, source: Source) -> int:
    """The lowest limit at which the largest task of the recipe runs."""
    size = sum(
        file.size * (1 if file.url.lower().endswith(_PLAIN_TEXT) else _COMPRESSION)
        for file in source.files
    )
    size = round(size * (source.selection.share or 1))
    widths = {name: feature.most_columns(size) for name, feature in recipe.features.items()}
    widths |= dict.fromkeys(recipe.models, _MOST_OUTPUTS)
    largest = max(model.memory(widths) for model in recipe.models.values())
    return int((WORKER_BYTES + largest) / _PAUSE_SHARE)


def make_room(cache: Cache, table_bytes: int) -> None:
    """Refuse a table whose stages won't fit on the cache's disk, even without older stages."""
    if not cache.place.is_local:
        return
    needed = _DISK_PER_BYTE * table_bytes
    shortfall = needed - shutil.disk_usage(cache.place.url).free
    if 0 < shortfall <= cache.size():
        cache.trim(cache.size() - shortfall)
    if (free := shutil.disk_usage(cache.place.url).free) < needed:
        raise InputError(
            f"Training needs about {needed / 1e6:,.0f} MB more in {cache.place}, and its disk has "
            f"{free / 1e6:,.0f} MB free. Make room, or put --cache on another disk."
        )


@contextmanager
def explaining_storage_faults() -> Iterator[None]:
    """Tell a full disk or a forbidden folder as what it is, wherever it was met."""
    try:
        yield
    except OSError as error:
        where = f" while writing {error.filename}" if error.filename else ""
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise InputError(
                f"The disk is full{where}. Make room and repeat the command: "
                "it goes on from the last finished stage."
            ) from error
        if isinstance(error, _REFUSALS) or error.errno == errno.EROFS:
            raise InputError(f"Storage refused the job: {error}.") from error
        raise
