"""The scheduler's side of a collective call, which must neither hang nor leave locks behind."""

from dask.typing import Key
from distributed import Scheduler


class CollectiveWatch:
    """The workers, tasks and worker locks of one attempt at a collective call."""

    def __init__(self, scheduler: Scheduler, client: str, workers: list[str]) -> None:
        self._scheduler = scheduler
        self._client = client
        self._workers = set(workers)
        self._keys: set[Key] = set()
        self._locks = scheduler.extensions["multi_locks"]
        self._earlier_requests = set(self._locks.requests)

    def add(self, keys: list[Key]) -> None:
        self._keys.update(keys)
        # Not at once: the scheduler is still taking these tasks in.
        self._scheduler.loop.add_callback(self.cancel_if_broken)

    def cancel_if_broken(self) -> None:
        """Tasks that are pinned to a lost worker would wait for it for ever."""
        if lost := self._workers.difference(self._scheduler.workers):
            self._cancel(f"Worker {min(lost)} was lost.")

    def abandon(self) -> None:
        self._cancel("The call that this task belongs to failed.")
        # xgboost.dask holds its workers by a MultiLock, which outlives a killed client.
        for request, names in list(self._locks.requests.items()):
            holds_ours = not self._locks.requests_left[request] and set(names) <= self._workers
            if holds_ours and request not in self._earlier_requests:
                self._locks.release(id=request)

    def _cancel(self, message: str) -> None:
        """The scheduler's own `stimulus_cancel` trips over tasks that have no future."""
        client = self._scheduler.clients.get(self._client)
        keys = [task.key for task in client.wants_what if task.key in self._keys] if client else []
        if keys:
            self._scheduler.client_releases_keys(keys, self._client)
            notice = {"op": "cancelled-keys", "keys": keys, "reason": "failed", "msg": message}
            self._scheduler.client_send(self._client, notice)
