"""A job's agent on the scheduler, which outlives a killed client just long enough to tidy up."""

import re
import time
from typing import Any

from dask.typing import Key
from distributed import Scheduler, SchedulerPlugin
from distributed.core import Status

from shardfit_cluster.collective_watch import CollectiveWatch
from shardfit_cluster.dashboard import DashboardPage
from shardfit_cluster.signals import JOB_ANNOTATION


class JobPlugin(SchedulerPlugin):
    """Keeps the tasks of one client to at most `cap` workers, and answers its requests.

    Doing so here covers other libraries' tasks too, and lets a lost worker be replaced while
    the client is blocked.
    """

    def __init__(self, name: str, client: str, cap: int | None) -> None:
        self.name = name
        self._client = client
        self._cap = cap
        # Tasks share this very set as their restriction, so they follow its changes.
        self._members: set[str] = set()
        self._collective: CollectiveWatch | None = None

    def start(self, scheduler: Scheduler) -> None:  # type: ignore[override]
        self._scheduler = scheduler
        self._started = time.time()
        self._first_sample = scheduler.monitor.count
        self._page = DashboardPage.of(scheduler)
        self._page.show(self.name, None)
        scheduler.get_task_stream(count=0)  # It records only once somebody has asked.
        scheduler.handlers[self.name] = self._answer
        self._recruit()

    def update_graph(
        self, scheduler: Scheduler, *, client: str, tasks: list[Key], **kwargs: Any
    ) -> None:
        if client != self._client:
            return
        for task in filter(None, map(scheduler.tasks.get, tasks)):
            task.annotations = {**(task.annotations or {}), JOB_ANNOTATION: self.name}
            if self._cap and not task.worker_restrictions:
                task.worker_restrictions = self._members
            if self._collective:
                # xgboost.dask lets idle workers steal its tasks, and then fails if they do.
                task.loose_restrictions = False
        if self._collective:
            self._collective.add(tasks)

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        self._recruit()

    def remove_worker(
        self, scheduler: Scheduler, worker: str, *, stimulus_id: str, **kwargs: Any
    ) -> None:
        if worker not in self._members:
            return
        self._members.remove(worker)
        for recruit in self._recruit():
            waiting = scheduler.bulk_schedule_unrunnable_after_adding_worker(
                scheduler.workers[recruit]
            )
            scheduler.transitions(waiting, stimulus_id)
        if self._collective:
            self._collective.cancel_if_broken()

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        if client == self._client:
            self.leave()

    def leave(self) -> None:
        self.end_collective(failed=True)
        self._page.remove(self.name)
        del self._scheduler.handlers[self.name]
        self._scheduler.remove_plugin(self.name)

    def workers(self) -> list[tuple[str, int, int]]:
        """The address, threads and memory limit of each of the job's workers."""
        states = [self._scheduler.workers.get(address) for address in sorted(self._members)]
        return [
            (state.address, state.nthreads, state.memory_limit or 0)
            for state in states
            if state and state.status in (Status.running, Status.paused, Status.init)
        ]

    def memory(self) -> int:
        """The resident bytes of the job's fullest worker, as of its last heartbeat."""
        states = filter(None, map(self._scheduler.workers.get, self._members))
        return max((state.memory.process for state in states), default=0)

    def silences(self) -> dict[str, float]:
        """The seconds since each worker's last heartbeat."""
        now = time.time()
        return {name: now - state.last_seen for name, state in self._scheduler.workers.items()}

    def show(self, snapshot: dict[str, Any]) -> None:
        self._page.show(self.name, snapshot)

    def begin_collective(self, workers: list[str]) -> None:
        self._collective = CollectiveWatch(self._scheduler, self._client, workers)

    def end_collective(self, failed: bool) -> None:
        if self._collective and failed:
            self._collective.abandon()
        self._collective = None

    async def performance_report(self) -> str:
        report = await self._scheduler.performance_report(
            self._started, self._first_sample, mode="inline"
        )
        # The icon is all that Dask's template still fetches from the web.
        return re.sub(r'<link rel="shortcut icon"[^>]*>', "", report, count=1)

    def _answer(self, request: str, arguments: list[Any]) -> Any:
        return getattr(self, request)(*arguments)

    def _recruit(self) -> list[str]:
        """Take workers up to the cap, first those that other jobs use least."""
        jobs = [job for job in self._scheduler.plugins.values() if isinstance(job, JobPlugin)]
        free = sorted(
            set(self._scheduler.workers) - self._members,
            key=lambda address: (sum(address in job._members for job in jobs), address),
        )
        recruits = free[: self._cap - len(self._members)] if self._cap else free
        self._members.update(recruits)
        return recruits
