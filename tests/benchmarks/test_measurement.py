import sys
from pathlib import Path

import pytest

from benchmarks.measurement import measure

MB = 1_000_000
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux reports PSS")


def python(*lines: str) -> list[str]:
    return [sys.executable, "-c", "\n".join(["import mmap, os, time", *lines])]


@linux_only
def test_children_count_but_pages_shared_by_a_fork_count_once() -> None:
    measurement = measure(
        python(
            "shared = b'x' * 100_000_000",
            "child = os.fork()",
            "own = b'y' * 50_000_000",
            "os.wait() if child else time.sleep(0.8)",
        )
    )
    assert 190 * MB < measurement.private_bytes <= measurement.total_bytes < 250 * MB
    assert 150 * MB < measurement.largest_process_bytes < 190 * MB


@linux_only
def test_a_mapped_file_counts_in_total_memory_only(tmp_path: Path) -> None:
    (tmp_path / "block").write_bytes(bytes(60 * MB))
    command = python(
        "file = open('block', 'rb')",
        "block = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)",
        "block[::4096]",
        "time.sleep(0.8)",
    )
    measurement = measure(command, cwd=tmp_path)
    assert measurement.private_bytes < 30 * MB < 58 * MB < measurement.total_bytes


def test_the_work_of_a_child_and_the_exit_status_are_reported() -> None:
    measurement = measure(
        python(
            "if os.fork(): os.wait(); os._exit(3)",
            "while time.process_time() < 0.2: pass",
        )
    )
    assert measurement.exit_status == 3
    assert measurement.cpu_seconds >= 0.19
