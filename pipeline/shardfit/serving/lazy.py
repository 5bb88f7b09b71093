"""Predicting a Dask dataframe where its partitions are."""

from functools import lru_cache
from typing import TYPE_CHECKING, Any

from shardfit.errors import InputError

if TYPE_CHECKING:
    from shardfit.serving.run import Run


def predict_lazily(run: "Run", frame: Any, **options: Any) -> Any:
    """A Dask series or frame with the input's index. Workers have to see the run's folder."""
    from dask.dataframe.dispatch import make_meta

    if run.manifest.design.recipe.key:
        raise InputError(
            "This run brings rows together by a key, which may span partitions. "
            "Write the frame with to_parquet, and predict that folder."
        )
    # No rows are enough to tell a missing column now, and the type of the result.
    meta = run.predict(make_meta(frame), **options)
    return frame.map_partitions(_Predictor(run, options), meta=meta, enforce_metadata=False)


class _Predictor:
    """Keeps the run alive here, which a temporary one needs, and travels as its address."""

    def __init__(self, run: "Run", options: dict[str, Any]) -> None:
        self._run: Run | None = run
        self._address = run.place.url, tuple(run.manifest.checksums.values())
        self._options = options

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_run": None}

    def __call__(self, partition: Any) -> Any:
        return (self._run or _loaded(*self._address)).predict(partition, **self._options)


@lru_cache(maxsize=1)
def _loaded(url: str, checksums: tuple[str, ...]) -> "Run":
    """`checksums` tell a run from an earlier one at the same address."""
    from shardfit.serving.run import Run

    return Run.open(url)
