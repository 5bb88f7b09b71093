"""A LocalCluster that listens on loopback only, and starts and stops quickly."""

import logging
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.machinery import ModuleSpec
from typing import Any

import dask.config
import psutil
from dask.system import CPU_COUNT
from dask.utils import parse_bytes
from distributed import LocalCluster, Nanny
from distributed.system import MEMORY_LIMIT

from shardfit_cluster.local import FORKS_WORKERS, WORKER_ENVIRONMENT, restoring_environment
from shardfit_cluster.options import ClusterOptions
from shardfit_cluster.profiles import Profile

DEFAULT_WORKERS = 4
_LOOPBACK = "127.0.0.1"
_DASHBOARD_PORT = 8787
_RETRIES = 2

# Each of these applies unless the user's Dask configuration changes it.
_TUNING = {
    "distributed.worker.multiprocessing-method": "forkserver" if FORKS_WORKERS else "spawn",
    # Sampling stacks and polling the clock cost CPU that a small machine can't spare.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.diagnostics.nvml": False,
    # Tasks hold memory that Dask can't spill, so a paused worker might never resume.
    "distributed.worker.memory.pause": False,
    "distributed.worker.http.routes": ["distributed.http.health"],
    "distributed.scheduler.work-stealing-interval": "100ms",
    "distributed.scheduler.worker-ttl": "60s",
}


def local_arguments(options: ClusterOptions, profile: Profile | None) -> dict[str, Any]:
    """LocalCluster's arguments: the options over the profile's over the defaults."""
    given = dict(profile.arguments) if profile else {}
    workers = (
        options.workers
        or (profile and profile.workers)
        or given.get("n_workers")
        or DEFAULT_WORKERS
    )
    limit = options.memory_limit or given.get("memory_limit", "auto")
    return {
        "host": None if "interface" in given else _LOOPBACK,
        "threads_per_worker": max(1, CPU_COUNT // workers),
        "silence_logs": logging.CRITICAL,
        # The dashboard's pages are added once the workers are up, as importing bokeh is slow.
        "scheduler_kwargs": {"dashboard": False},
        **given,
        "n_workers": workers,
        "memory_limit": MEMORY_LIMIT // workers if limit == "auto" else parse_bytes(limit),
    }


@contextmanager
def local_settings() -> Iterator[None]:
    """Hold the process-wide settings that nannies read whenever they start a worker."""
    defaults = dask.config.merge(*dask.config.defaults)
    settings: dict[str, object] = {
        key: value
        for key, value in _TUNING.items()
        if dask.config.get(key, None) == dask.config.get(key, None, config=defaults)
    }
    # Nannies set these in the client, where they would cost Arrow its threads. Forks have them.
    settings["distributed.nanny.pre-spawn-environ"] = {} if FORKS_WORKERS else WORKER_ENVIRONMENT
    with dask.config.set(settings), _main_module_hidden():
        yield


@contextmanager
def local_cluster(arguments: dict[str, Any]) -> Iterator[LocalCluster]:
    """Run a LocalCluster for the length of the block, inside `local_settings`."""
    with ExitStack() as stack:
        stack.enter_context(restoring_environment())
        if arguments.get("silence_logs") == logging.CRITICAL:
            stack.enter_context(_logs_silenced())
        cluster = _start(arguments)
        stack.callback(cluster.close)
        stack.callback(cluster.sync, _kill_workers, cluster)
        yield cluster


@contextmanager
def _logs_silenced() -> Iterator[None]:
    """Dask's own silence ends before the scheduler has finished closing its connections."""

    def is_critical(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.CRITICAL

    with ExitStack() as stack:
        for handler in logging.getLogger("distributed").handlers:
            handler.addFilter(is_critical)
            stack.callback(handler.removeFilter, is_critical)
        yield


def _start(arguments: dict[str, Any]) -> LocalCluster:
    """A nanny replaces a worker that dies, but not one that dies before it is up."""

    def start() -> LocalCluster:
        return LocalCluster(**{"dashboard_address": _dashboard_address(), **arguments})

    for _ in range(_RETRIES):
        with suppress(RuntimeError):
            return start()
    return start()


async def _kill_workers(cluster: LocalCluster) -> None:
    """Workers hold nothing worth saving, and an orderly stop would wait for their tasks."""
    for nanny in list(cluster.workers.values()):
        if isinstance(nanny, Nanny) and nanny.pid is not None:
            nanny.close_gracefully()  # Or it would replace the worker.
            with suppress(psutil.NoSuchProcess):
                psutil.Process(nanny.pid).kill()


def _dashboard_address() -> str:
    """Dask falls back to a free port by itself, but warns about it."""
    try:
        socket.create_server((_LOOPBACK, _DASHBOARD_PORT)).close()
    except OSError:
        return f"{_LOOPBACK}:0"
    return f"{_LOOPBACK}:{_DASHBOARD_PORT}"


@contextmanager
def _main_module_hidden() -> Iterator[None]:
    """Keep workers from running the user's script, which then needs no `__main__` guard.

    multiprocessing leaves alone a main module whose own name is `__main__`, and Dask sends
    that module's functions by value anyway.
    """
    main = sys.modules["__main__"]
    spec = getattr(main, "__spec__", None)
    main.__spec__ = ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec
