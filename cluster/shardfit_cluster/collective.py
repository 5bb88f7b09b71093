"""Calls that need all of a job's workers at once, such as XGBoost's training."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import TypeVar

from distributed import Lock

from shardfit_cluster.errors import ClusterError
from shardfit_cluster.job import Job
from shardfit_cluster.progress import Progress

Result = TypeVar("Result")
_ATTEMPTS = 4
# Heartbeats come every 0.5 to 5 s, by the size of the cluster.
_SECONDS_TO_ANSWER = 6


def run_collective(job: Job, progress: Progress, call: Callable[[list[str]], Result]) -> Result:
    """Call with the job's workers, one job at a time, and again if one of them is lost."""
    with _turn(job, progress):
        for attempt in range(1, _ATTEMPTS + 1):
            workers = [worker.address for worker in job.workers()]
            try:
                with _watched(job, workers):
                    return call(workers)
            except (Exception, CancelledError) as error:
                # A lost peer surfaces as whatever error the survivors' sockets gave.
                lost, failure = _await_verdict(job, workers), error
                if not lost:
                    raise
            if attempt < _ATTEMPTS:
                progress.note(f"Worker {lost[0]} died or stalled; trying again.")
    raise ClusterError(
        f"Workers were lost in {_ATTEMPTS} attempts in a row, last {lost[0]}. The usual cause is "
        "too little memory: raise the workers' memory limit."
    ) from failure


@contextmanager
def _turn(job: Job, progress: Progress) -> Iterator[None]:
    """Two collectives that each hold some workers' threads would wait for each other."""
    lock = Lock("shardfit-collective", scheduler_rpc=job.client.scheduler, loop=job.client.loop)
    # Short waits, so that an interrupted job leaves no request in the queue.
    if not lock.acquire(timeout=1):
        progress.note("Waiting for another job to finish with the workers.")
        while not lock.acquire(timeout=1):
            pass
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _watched(job: Job, workers: list[str]) -> Iterator[None]:
    job.ask("begin_collective", workers)
    failed = True
    try:
        yield
        failed = False
    finally:
        with suppress(ClusterError):
            job.ask("end_collective", failed)


def _await_verdict(job: Job, workers: list[str]) -> list[str]:
    """The workers that are gone or were stalled, once each has been heard from or dropped."""
    failed = time.monotonic()
    stalled: set[str] = set()
    while True:
        waited = time.monotonic() - failed
        silences = job.ask("silences")
        silent = {worker for worker in workers if silences.get(worker, -1) >= waited}
        stalled |= {worker for worker in silent if silences[worker] > _SECONDS_TO_ANSWER}
        if not silent:
            return [worker for worker in workers if worker in stalled or worker not in silences]
        time.sleep(0.1)
