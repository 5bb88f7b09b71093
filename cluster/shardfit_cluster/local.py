"""Get local workers' imports under way before this process has imported Dask itself."""

import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

# Forking after importing system frameworks is unsafe on macOS, and Windows can't fork.
FORKS_WORKERS = sys.platform == "linux"

# Libraries read these once, when they are loaded.
WORKER_ENVIRONMENT = {
    # A task is one thread. Arrow sizes its pool by the first of these too.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    # Dask's 64 kB trim threshold has every temporary array fault its pages in afresh. With
    # these, malloc reuses arrays under 32 MB and still gives larger ones straight back.
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(128 * 2**20),
    # Arrow's own allocator would give its pages back too, and can't share NumPy's.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    # Workers must agree on the hashes of strings; this is the seed that Dask gives them.
    "PYTHONHASHSEED": "6640",
}

_WORKER_MODULES = ["distributed", "distributed.http.health", "shardfit_cluster.tasks"]

# What the program asked the fork server to import. Like that server, it belongs to the process.
preloaded: list[str] = []


def warm_up(modules: Sequence[str] = ()) -> None:
    """Start importing Dask and `modules` in the process that local workers will be forks of.

    Returns at once. Only a process's first call counts, and only on Linux.
    """
    if not FORKS_WORKERS:
        return
    from multiprocessing import forkserver, resource_tracker

    preloaded[:] = preloaded or modules
    forkserver.set_forkserver_preload(
        ["shardfit_cluster.fork_template", *_WORKER_MODULES, *preloaded]
    )
    # Starting the tracker unblocks SIGINT, so it has to come first.
    resource_tracker.ensure_running()
    # Ctrl-C reaches the whole process group, and only the client should act on it.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        with restoring_environment():
            os.environ.update(WORKER_ENVIRONMENT)
            forkserver.ensure_running()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@contextmanager
def restoring_environment() -> Iterator[None]:
    """Put back the environment variables that starting workers sets, when the block ends."""
    names = *WORKER_ENVIRONMENT, "__DASK_PARENT_PID"
    before = {name: os.environ.get(name) for name in names}
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
