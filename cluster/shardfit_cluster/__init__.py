"""Start or join a Dask cluster, run a job's tasks on it and show their progress."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from shardfit_cluster.errors import ClusterError
from shardfit_cluster.local import warm_up
from shardfit_cluster.options import ClusterOptions, Needs
from shardfit_cluster.progress import Progress
from shardfit_cluster.signals import report_done, report_loss, stop_if_cancelled

if TYPE_CHECKING:
    from shardfit_cluster.cluster import Cluster
    from shardfit_cluster.connection import connect

__all__ = [
    "Cluster",
    "ClusterError",
    "ClusterOptions",
    "Needs",
    "Progress",
    "connect",
    "report_done",
    "report_loss",
    "stop_if_cancelled",
    "warm_up",
]

# These import Dask, which neither `--help` nor a loaded model should pay for.
_LAZY_MODULES = {"Cluster": "cluster", "connect": "connection"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY_MODULES[name]}"), name)
