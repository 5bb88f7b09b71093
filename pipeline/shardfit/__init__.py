"""Blended models on tables of text, categories and numbers, out of core, on a Dask cluster."""

from typing import TYPE_CHECKING, Any

from shardfit.api import load, train
from shardfit.errors import InputError
from shardfit_cluster import ClusterError

if TYPE_CHECKING:
    from shardfit.run import Run

__all__ = ["ClusterError", "InputError", "Run", "load", "train"]


def __getattr__(name: str) -> Any:
    # Run brings in the whole pipeline, which `--help` shouldn't wait for.
    if name == "Run":
        from shardfit.run import Run

        return Run
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
