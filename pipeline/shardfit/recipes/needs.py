"""The packages and memory that a job needs, judged before the work is done."""

from importlib.metadata import distributions

from shardfit.models.model import WORKER_BYTES
from shardfit.recipes.recipe import Recipe
from shardfit.tables.ingest import Source

_PAUSE_SHARE = 0.8  # Dask pauses a worker that holds more of its limit than this
_MOST_OUTPUTS = 100
_PLAIN_TEXT = ".csv", ".tsv", ".txt", ".jsonl"
_COMPRESSION = 4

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
