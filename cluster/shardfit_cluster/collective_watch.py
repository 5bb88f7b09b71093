"""The scheduler's side of a collective call, which must neither hang nor leave locks behind."""

from contextlib import suppress

from dask.typing import Key
from distributed import Scheduler

# How long a worker may go on with a cancelled task. One without a nanny would not come back, so
# it is given until XGBoost's own timeout has passed.
_SECONDS_WITH_NANNY = 20
_SECONDS_WITHOUT_NANNY = 150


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
        for worker in filter(None, map(self._scheduler.workers.get, self._workers)):
            seconds = _SECONDS_WITH_NANNY if worker.nanny else _SECONDS_WITHOUT_NANNY
            self._scheduler.loop.call_later(seconds, self._restart_if_stuck, worker.address)

    async def _restart_if_stuck(self, worker: str) -> None:
        """Having lost a peer, XGBoost now and then waits for ever, whatever its timeout."""
        with suppress(OSError):
            if worker in self._scheduler.workers and self._keys.intersection(
                await self._scheduler.rpc(worker).call_stack()
            ):
                await self._scheduler.restart_workers(
                    [worker], wait_for_workers=False, on_error="return", stimulus_id="stuck"
                )

    def _cancel(self, message: str) -> None:
        """The scheduler's own `stimulus_cancel` trips over tasks that have no future."""
        client = self._scheduler.clients.get(self._client)
        keys = [task.key for task in client.wants_what if task.key in self._keys] if client else []
        if keys:
            self._scheduler.client_releases_keys(keys, self._client)
            notice = {"op": "cancelled-keys", "keys": keys, "reason": "failed", "msg": message}
            self._scheduler.client_send(self._client, notice)
