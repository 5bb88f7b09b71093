"""How a call travels to a worker, and the share of memory and threads that it gets there."""

import os
import pickle
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import cloudpickle
from distributed import get_worker
from threadpoolctl import threadpool_limits

from shardfit_cluster.overlap import WhileAnyInside
from shardfit_cluster.signals import stop_if_cancelled

# The rest of a worker's limit is for its libraries and for results on their way out.
_TASKS_SHARE_OF_LIMIT = 0.7


@dataclass(frozen=True)
class Sealed:
    """A pickled value: Dask neither searches it for keys nor prints its credentials in logs."""

    pickled: bytes = field(repr=False)

    @classmethod
    def of(cls, value: object) -> "Sealed":
        return cls(cloudpickle.dumps(value))

    def open(self) -> Any:
        return pickle.loads(self.pickled)


def run_call(item: Sealed, call: Sealed, memory: int) -> Any:
    """Run `function(item, *args)` once the worker has `memory` bytes to spare."""
    function: Callable[..., Any]
    function, args = call.open()
    with _shares.take(memory, get_worker().memory_manager.memory_limit), _one_blas_thread:
        return function(item.open(), *args)


class _Shares:
    """What the running tasks of all jobs hold in this process.

    Dask's own resources would have to be declared by whoever starts the workers.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._bytes = 0

    @contextmanager
    def take(self, memory: int, limit: int | None) -> Iterator[None]:
        budget = limit * _TASKS_SHARE_OF_LIMIT if limit else float("inf")
        with self._changed:
            while memory and self._bytes and self._bytes + memory > budget:
                self._changed.wait(0.2)
                stop_if_cancelled()
            self._bytes += memory
        try:
            yield
        finally:
            with self._changed:
                self._bytes -= memory
                self._changed.notify_all()


def _limit_blas() -> AbstractContextManager[object]:
    # A nanny has done this already, and finding the libraries takes milliseconds.
    is_limited = os.environ.get("OMP_NUM_THREADS") == "1"
    return nullcontext() if is_limited else threadpool_limits(1, user_api="blas")


_shares = _Shares()
_one_blas_thread = WhileAnyInside(_limit_blas)
