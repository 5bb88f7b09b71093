"""Choosing a cluster, and getting its workers' imports going before this process does its own."""

from typing import TYPE_CHECKING, TypedDict

from shardfit_cluster import ClusterOptions, warm_up

if TYPE_CHECKING:
    from distributed import Client

_SLOW_TO_IMPORT = "shardfit.models.sgd_training", "shardfit.models.trees_training"


class Where(TypedDict, total=False):
    """The keywords that choose a cluster. They mirror the command line's options."""

    workers: int | None
    memory_limit: str | None
    scheduler: str | None
    cluster: str | None
    client: "Client | None"


def cluster_options(where: Where) -> ClusterOptions:
    if unknown := where.keys() - Where.__annotations__.keys():
        raise TypeError(f"Unexpected keyword argument {min(unknown)!r}.")
    return ClusterOptions(
        where.get("workers"),
        where.get("memory_limit"),
        where.get("scheduler"),
        where.get("cluster"),
        where.get("client"),
    )


def with_client_of(data: object, where: Where) -> Where:
    """A Dask collection may live on the current client's workers, so those are its default."""
    if not hasattr(data, "to_delayed") or any(value is not None for value in where.values()):
        return where
    from distributed import get_client

    try:
        return {**where, "client": get_client()}
    except ValueError:
        return where


def start_imports(options: ClusterOptions, all_models: bool = False) -> None:
    if options.is_local:
        warm_up(["shardfit.preload", *(_SLOW_TO_IMPORT if all_models else ())])
