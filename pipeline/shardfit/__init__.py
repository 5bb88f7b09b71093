"""Blended models on tables of text, categories and numbers, out of core, on a Dask cluster."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from shardfit.api.experiments import blend, compare_runs, runs
from shardfit.api.profiling import profile
from shardfit.api.training import init, load, train
from shardfit.api.tuning import tune
from shardfit.errors import InputError
from shardfit_cluster import ClusterError

if TYPE_CHECKING:
    from shardfit.api.estimators import ShardfitClassifier, ShardfitRegressor
    from shardfit.api.vectorizer import TfidfVectorizer
    from shardfit.serving.run import Run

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
    "Run": "serving.run",
    "ShardfitClassifier": "api.estimators",
    "ShardfitRegressor": "api.estimators",
    "TfidfVectorizer": "api.vectorizer",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY_MODULES[name]}"), name)
