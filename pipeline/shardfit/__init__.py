"""Blended models on tables of text, categories and numbers, out of core, on a Dask cluster."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from shardfit.api import load, train
from shardfit.errors import InputError
from shardfit.report.profiling import profile
from shardfit_cluster import ClusterError

if TYPE_CHECKING:
    from shardfit.run import Run

__all__ = ["ClusterError", "InputError", "Run", "load", "profile", "train"]

# These bring in the whole pipeline, which `--help` shouldn't wait for.
_LAZY_MODULES = {"Run": "run"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY_MODULES[name]}"), name)
