"""Waiting for one call's tasks: counting them, and turning their failures into errors."""

from queue import Empty, SimpleQueue
from types import TracebackType
from typing import Any, Self

from dask.typing import Key
from distributed import Future, KilledWorker

from shardfit_cluster.errors import ClusterError
from shardfit_cluster.job import Job, scheduler_lost
from shardfit_cluster.stages import Pass

_SECONDS_BETWEEN_CHECKS = 2


class Batch:
    """The futures of one call. Leaving the block releases them, which cancels the unfinished."""

    def __init__(self, name: str, job: Job, counter: Pass) -> None:
        self._name = name
        self._job = job
        self._counter = counter
        self._held: dict[Key, Future[Any]] = {}
        self._unfinished: dict[Key, bool] = {}
        self._ended: SimpleQueue[Future[Any]] = SimpleQueue()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        for future in self._held.values():
            future.release()
        if isinstance(error, KilledWorker):
            raise ClusterError(
                f"{error.allowed_failures + 1} workers died while running {self._name!r}, last "
                f"{error.last_worker.address}. The usual cause is too little memory: raise the "
                "workers' memory limit (--memory-limit, on a local cluster)."
            ) from error
        if isinstance(error, Exception) and self._job.client.status != "running":
            raise scheduler_lost() from error

    def watch(self, future: "Future[Any]", keep: bool = True) -> None:
        """Count a task and raise its error. Without `keep`, its result is let go once made."""
        self._held[future.key] = future
        self._unfinished[future.key] = keep
        self._counter.start_task(str(future.key))
        future.add_done_callback(self._ended.put)

    def results(self, futures: "list[Future[Any]]") -> list[Any]:
        for future in futures:
            self.watch(future)
        while self._unfinished:
            self._await_one()
        return list(self._job.client.gather(futures))

    def take(self, future: "Future[Any]") -> Any:
        """Return a watched task's result, and let go of it."""
        while future.key in self._unfinished:
            self._await_one()
        result = future.result()
        self._held.pop(future.key).release()
        return result

    def _await_one(self) -> None:
        try:
            future = self._ended.get(timeout=_SECONDS_BETWEEN_CHECKS)
        except Empty:
            self._job.workers()  # Raises rather than wait for ever on a cluster without any.
            return
        if future.status in ("error", "cancelled"):
            future.result()
        self._counter.finish_task(str(future.key))
        if not self._unfinished.pop(future.key):
            self._held.pop(future.key).release()
