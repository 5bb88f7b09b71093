"""Measure the time and memory of a command and of every process that it starts."""

import resource
import subprocess
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Any

import psutil

POLL_SECONDS = 0.1
# Walking page tables is dear, so it waits for memory to pass its record by this factor...
RECORD_MARGIN = 1.02
# ...or for this many times the cost of the last walk to go by.
REST_FACTOR = 100


@dataclass(frozen=True)
class Measurement:
    """What a process tree used. Memory is sampled, so a very brief peak can be missed."""

    exit_status: int
    wall_seconds: float
    cpu_seconds: float
    total_bytes: int  # peak PSS: mapped files included, a shared page counted once
    private_bytes: int  # peak anonymous PSS: the same without mapped files
    largest_process_bytes: int  # peak resident size of any one process


def measure(command: Sequence[str | Path], **popen_options: Any) -> Measurement:
    """Run a command to its end. A failure is not raised: see `exit_status`."""
    finished = Event()
    cpu_before, start = _reaped_cpu_seconds(), time.perf_counter()
    with subprocess.Popen(command, **popen_options) as process, ThreadPoolExecutor(1) as pool:
        tree = _Tree(process.pid)
        watching = pool.submit(tree.watch, finished)
        try:
            exit_status = process.wait()
            wall_seconds = time.perf_counter() - start
        finally:
            finished.set()
        watching.result()
    # The kernel's count is exact but leaves out processes that their parent never waited for.
    cpu_seconds = max(_reaped_cpu_seconds() - cpu_before, sum(tree.cpu_seconds.values()))
    return Measurement(
        exit_status, wall_seconds, cpu_seconds, tree.total, tree.private, tree.largest
    )


class _Tree:
    """The running peaks of a process and its descendants."""

    def __init__(self, pid: int) -> None:
        self.root = psutil.Process(pid)
        self.cpu_seconds: dict[psutil.Process, float] = {}
        self.total = self.private = self.largest = 0

    def watch(self, finished: Event) -> None:
        resident_record = unshared_record = next_walk = 0.0
        while not finished.wait(POLL_SECONDS):
            sizes = self._poll()
            resident = sum(size.rss for size in sizes.values())
            unshared = resident - sum(getattr(size, "shared", 0) for size in sizes.values())
            if (
                resident > resident_record * RECORD_MARGIN
                or unshared > unshared_record * RECORD_MARGIN
                or time.monotonic() > next_walk
            ):
                resident_record = max(resident_record, resident)
                unshared_record = max(unshared_record, unshared)
                before = time.thread_time()
                shares = [_memory_share(process) for process in sizes]
                self.total = max(self.total, sum(total for total, _ in shares))
                self.private = max(self.private, sum(private for _, private in shares))
                next_walk = time.monotonic() + REST_FACTOR * (time.thread_time() - before)

    def _poll(self) -> dict[psutil.Process, Any]:
        """Read the counters that cost next to nothing, and return each process's memory info."""
        sizes = {}
        with suppress(psutil.NoSuchProcess):
            for process in [self.root, *self.root.children(recursive=True)]:
                with suppress(psutil.Error):
                    sizes[process] = process.memory_info()
                    self.largest = max(self.largest, sizes[process].rss)
                    self.cpu_seconds[process] = sum(process.cpu_times()[:2])
        return sizes


def _memory_share(process: psutil.Process) -> tuple[int, int]:
    """Return a process's share of all memory and of anonymous memory; zeros if it has ended."""
    with suppress(psutil.Error, OSError):
        if not psutil.LINUX:
            return process.memory_info().rss, process.memory_full_info().uss
        # psutil reads this file too, but drops Pss_Anon.
        lines = Path(f"/proc/{process.pid}/smaps_rollup").read_text().splitlines()[1:]
        sizes = {name: int(kib) * 1024 for name, kib, _ in map(str.split, lines)}
        total = sizes.get("Pss:", 0)
        return total, sizes.get("Pss_Anon:", total)
    return 0, 0


def _reaped_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
