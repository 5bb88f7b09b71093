"""One job's line to the scheduler: its own client, its plugin there and its tasks' signals."""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from distributed import Client

from shardfit_cluster.errors import ClusterError
from shardfit_cluster.job_plugin import JobPlugin
from shardfit_cluster.progress import Progress
from shardfit_cluster.signals import TOPIC

_SECONDS_BETWEEN_SNAPSHOTS = 0.5


class Worker(NamedTuple):
    """`memory_limit` is in bytes; 0 means that the worker has none."""

    address: str
    threads: int
    memory_limit: int


class Job:
    def __init__(self, client: Client, progress: Progress, wait_seconds: float) -> None:
        self.client = client
        self.name = f"shardfit_{uuid.uuid4().hex[:8]}"
        self.wait_seconds = wait_seconds
        self._progress = progress

    @contextmanager
    def registered(self, cap: int | None) -> Iterator[None]:
        """Be known to the scheduler, and on its dashboard, for the length of the block."""
        self.client.register_plugin(JobPlugin(self.name, self.client.id, cap))
        self.client.subscribe_topic(TOPIC, self._receive)
        ended = threading.Event()
        threading.Thread(target=self._publish, args=[ended], daemon=True).start()
        try:
            self._progress.observe_memory(self.ask("memory"))
            yield
        finally:
            ended.set()
            with suppress(ClusterError):
                self.ask("leave")

    def ask(self, request: str, *arguments: object) -> Any:
        """Call a method of the job's plugin on the scheduler."""
        if self.client.status != "running":
            raise scheduler_lost()
        handler = getattr(self.client.scheduler, self.name)
        try:
            return self.client.sync(handler, request=request, arguments=arguments)
        except OSError as error:
            raise scheduler_lost() from error

    def workers(self) -> list[Worker]:
        """The workers that the job may use now, after waiting for one if there is none."""
        deadline = time.monotonic() + self.wait_seconds
        while not (workers := self.ask("workers")):
            if time.monotonic() > deadline:
                address = scheduler_address(self.client)
                raise ClusterError(
                    f"The scheduler at {address} has had no workers for {self.wait_seconds:g} s. "
                    f"Start some with `dask worker {address}`, or see their logs for why they "
                    "don't connect."
                )
            time.sleep(0.05)
        return [Worker(*worker) for worker in workers]

    def _receive(self, event: tuple[float, dict[str, Any]]) -> None:
        _, signal = event
        if signal["job"] != self.name:
            return
        if "fraction" in signal:
            self._progress.advance_task(signal["task"], signal["fraction"])
        else:
            self._progress.loss(signal["model"], signal["step"], signal["loss"])

    def _publish(self, ended: threading.Event) -> None:
        while not ended.wait(_SECONDS_BETWEEN_SNAPSHOTS):
            # The job's own calls report a lost scheduler; this one may also cross its leaving.
            with suppress(Exception):
                self.ask("show", self._progress.snapshot())
                self._progress.observe_memory(self.ask("memory"))


def scheduler_address(client: Client) -> str:
    if client.scheduler is None:
        raise scheduler_lost()
    return str(client.scheduler.address)


def scheduler_lost() -> ClusterError:
    return ClusterError(
        "The connection to the scheduler was lost. Check that it is still running, then run the "
        "same command again."
    )
