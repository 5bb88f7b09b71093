"""Blended models on tables of text, categories and numbers, out of core, on a Dask cluster."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from shardfit.api import init, load, train
from shardfit.errors import InputError
from shardfit.experiments.api import blend, compare_runs, runs
from shardfit.report.profiling import profile
from shardfit.tuning.api import tune
from shardfit_cluster import ClusterError

if TYPE_CHECKING:
    from shardfit.estimators import ShardfitClassifier, ShardfitRegressor
    from shardfit.run import Run
    from shardfit.vectorizer import TfidfVectorizer

__all__ = [
    "ClusterError",
    "InputError",
    "Run",
    "ShardfitClassifier",
    "ShardfitRegressor",
    "TfidfVectorizer",
    "blend",
    "compare_runs",
    "init",
    "load",
    "profile",
    "runs",
    "train",
    "tune",
]

# These bring in the whole pipeline, which `--help` shouldn't wait for.
_LAZY_MODULES = {
    "Run": "run",
    "ShardfitClassifier": "estimators",
    "ShardfitRegressor": "estimators",
    "TfidfVectorizer": "vectorizer",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY_MODULES[name]}"), name)
