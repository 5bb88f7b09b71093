"""What a task can tell its job, and hear from it. Outside a worker these do nothing."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from distributed import Worker
    from distributed.worker_state_machine import TaskState

# One topic serves all jobs, because a scheduler never forgets a topic.
TOPIC = "shardfit"
JOB_ANNOTATION = "shardfit_job"


def report_loss(model: str, step: float, loss: float) -> None:
    """Add a point to a model's loss curve."""
    _send(model=model, step=float(step), loss=float(loss))


def report_done(fraction: float) -> None:
    """Say how much of the calling task is done, from 0 to 1."""
    _send(fraction=float(fraction))


def stop_if_cancelled() -> None:
    """Raise if nobody wants the calling task's result any more. Takes microseconds."""
    running = _running_task()
    if running is not None and running[1].state == "cancelled":
        from distributed import Reschedule

        # Dask drops the task quietly, or runs it again if it is wanted after all.
        raise Reschedule


def _send(**signal: str | float) -> None:
    if running := _running_task():
        worker, task = running
        if job := (task.annotations or {}).get(JOB_ANNOTATION):
            worker.log_event(TOPIC, {"job": job, "task": str(task.key), **signal})


def _running_task() -> "tuple[Worker, TaskState] | None":
    if "distributed" not in sys.modules:
        return None
    from distributed import get_worker

    try:
        worker = get_worker()
        return worker, worker.state.tasks[worker.get_current_task()]
    except (ValueError, KeyError):
        return None
