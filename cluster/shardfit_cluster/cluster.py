"""The ways in which a job runs work on its workers."""

import logging
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

import dask.config
from dask.delayed import Delayed, delayed
from distributed import Client, Future

from shardfit_cluster.collective import run_collective
from shardfit_cluster.job import Job, Worker
from shardfit_cluster.overlap import WhileAnyInside
from shardfit_cluster.progress import Progress
from shardfit_cluster.tasks import Sealed, run_call
from shardfit_cluster.waiting import Batch

Result = TypeVar("Result")
_MERGED_AT_ONCE = 4
_IN_FLIGHT_PER_SLOT = 2
# `Client.as_current` sets this too, and would leave it set if threads' blocks ended out of order.
_on_distributed = WhileAnyInside(lambda: dask.config.set(scheduler="dask.distributed"))


class Cluster:
    """A job's share of a Dask cluster, made by `connect`.

    The first use waits for the workers and their preflight. A task's exception is raised as
    itself and cancels the call's other tasks. A lost worker's tasks run again elsewhere, so
    tasks must be safe to repeat.
    """

    def __init__(self, job: Callable[[], Job], progress: Progress) -> None:
        self._job = job
        self._progress = progress

    @property
    def client(self) -> Client:
        """The job's own client, also when it was given another: all its tasks end with it."""
        return self._job().client

    @property
    def workers(self) -> list[Worker]:
        """The workers that this job may use now; never none."""
        return self._job().workers()

    @property
    def slots(self) -> int:
        """How many tasks can run at once."""
        return sum(worker.threads for worker in self.workers)

    def map(
        self,
        name: str,
        fn: Callable[..., Result],
        items: Iterable[Any],
        *args: Any,
        memory: int = 0,
    ) -> list[Result]:
        """Return `fn(item, *args)` for each item, in order.

        `memory` is the bytes that one task holds. A worker runs as many at once as fit in its
        limit, and always at least one.
        """
        sealed = [Sealed.of(item) for item in items]
        group = _task_group(name)
        with self._batch(name, len(sealed)) as batch:
            futures = self.client.map(
                run_call,
                sealed,
                key=[(group, index) for index in range(len(sealed))],
                call=Sealed.of((fn, args)),
                memory=int(memory),
            )
            return batch.results(futures)

    def stream(
        self, name: str, fn: Callable[..., Result], items: Iterable[Any], *args: Any
    ) -> Iterator[Result]:
        """Yield `fn(item, *args)` in order, working only a little ahead of the consumer."""
        group, call = _task_group(name), Sealed.of((fn, args))
        numbered = enumerate(items)
        window: deque[Future[Any]] = deque()
        with self._batch(name, len(items) if isinstance(items, Sized) else None) as batch:
            while True:
                room = max(0, _IN_FLIGHT_PER_SLOT * self.slots - len(window))
                for index, item in islice(numbered, room):
                    key = (group, index)
                    window.append(self.client.submit(run_call, Sealed.of(item), call, 0, key=key))
                    batch.watch(window[-1])
                if not window:
                    return
                yield batch.take(window.popleft())

    def compute(self, name: str, delayeds: Iterable[Delayed]) -> list[Any]:
        """Return the values of delayed objects, in order."""
        named = _tasks(name, _same, delayeds)
        with self._batch(name, len(named)) as batch:
            return batch.results(self.client.compute(named))

    def reduce(
        self, name: str, delayeds: Iterable[Delayed], merge: Callable[[list[Any]], Result]
    ) -> Result:
        """Merge values on the workers, a few neighbours at a time, until one is left.

        The tree depends only on the number of values, so sums round alike on any cluster.
        `merge` must not change its inputs, which a lost worker's replacement may need again.
        """
        level = list(delayeds)
        if not level:
            raise ValueError(f"{name} has nothing to reduce.")
        merges: list[Delayed] = []
        while len(level) > 1 or not merges:
            level = _tasks(name, merge, _neighbours(level))
            merges += level
        with self._batch(name, len(merges)) as batch:
            *inner, root = self.client.compute(merges)
            for future in inner:
                batch.watch(future, keep=False)
            result: Result = batch.results([root])[0]
            return result

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Have other libraries' Dask calls inside the block run on this job's workers."""
        with _on_distributed, self.client.as_current():
            yield

    def collective(self, fn: Callable[[list[str]], Result]) -> Result:
        """Call `fn(addresses of the job's workers)` in `scope`, while no other job does.

        It is called again, a few times, if it fails after a worker died or stalled. So it has
        to build whatever it keeps on the workers itself.
        """
        with self.scope():
            return run_collective(self._job(), self._progress, fn)

    def performance_report(self) -> str:
        """Dask's performance report for the job so far, as HTML that needs no network."""
        job = self._job()
        job.client.run(_hide_sizeof_warnings, True, on_error="ignore")
        report = str(job.ask("performance_report"))
        job.client.run(_hide_sizeof_warnings, False, on_error="ignore")
        return report

    @contextmanager
    def _batch(self, name: str, tasks: int | None) -> Iterator[Batch]:
        job = self._job()
        with self._progress.counting(tasks) as counter, Batch(name, job, counter) as batch:
            yield batch


def _hide_sizeof_warnings(hidden: bool) -> None:
    """A worker's profile of deep stacks is too nested for Dask to size. It is sent all the same."""
    logger = logging.getLogger("distributed.sizeof")
    (logger.addFilter if hidden else logger.removeFilter)(_is_error)


def _is_error(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.ERROR


def _task_group(name: str) -> str:
    """The dashboard shows what comes before the suffix, which keeps calls and jobs apart."""
    return f"{name}-{uuid.uuid4().hex}"


def _tasks(name: str, function: Callable[[Any], Any], inputs: Iterable[Any]) -> list[Delayed]:
    group = _task_group(name)
    task = delayed(function, name=group)
    return [task(value, dask_key_name=(group, index)) for index, value in enumerate(inputs)]


def _neighbours(values: Sequence[Delayed]) -> list[list[Delayed]]:
    starts = range(0, len(values), _MERGED_AT_ONCE)
    return [list(values[start : start + _MERGED_AT_ONCE]) for start in starts]


def _same(value: Result) -> Result:
    return value
