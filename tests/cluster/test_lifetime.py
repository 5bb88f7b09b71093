"""Whole programs that start a local cluster, with no `__main__` guard."""

import os
import signal
from contextlib import ExitStack
from urllib.request import urlopen

import pytest

from shardfit_cluster import ClusterError, ClusterOptions, Needs, Progress, connect
from tests.cluster.processes import eventually, is_gone, script

JOB = """
import os, sys, time
import dask, distributed
from shardfit_cluster import ClusterOptions, Progress, connect

def settings():
    return dict(os.environ), dask.config.serialize(dask.config.get("distributed"))

before = settings()
try:
    with Progress() as progress, connect(ClusterOptions(workers=2), progress) as cluster:
        with progress.stage(sys.argv[1]):
            print(cluster.map("threads", os.getenv, ["OMP_NUM_THREADS"])[0], flush=True)
            cluster.map("sleep", time.sleep, [float(sys.argv[2])] * 2)
except KeyboardInterrupt:
    sys.exit(130)
assert settings() == before
"""


def test_a_good_run_is_quiet_and_leaves_settings_as_they_were(tmp_path):
    with script(tmp_path, JOB, "work", 0) as job:
        output, errors = job.communicate()
    assert (job.returncode, output) == (0, "1\n"), errors
    assert sorted(line.split(":")[0] for line in errors.splitlines()) == [
        "Dashboard",
        "work",
        "work",
    ]


def test_runs_at_once_have_their_own_dashboards_and_leave_nothing_when_stopped(tmp_path):
    with ExitStack() as stack:
        jobs = {}
        for number in [signal.SIGINT, signal.SIGTERM, signal.SIGKILL]:
            (folder := tmp_path / number.name).mkdir()
            job = script(folder, JOB, number.name, 600, start_new_session=True)
            jobs[number] = stack.enter_context(job)
        for number, job in jobs.items():
            job.stdout.readline()
            link = next(line for line in job.stderr if line.startswith("Dashboard")).split()[1]
            eventually(lambda: number.name in urlopen(f"{link}.json").read().decode())  # noqa: B023
        for number, job in jobs.items():
            family = job.children(recursive=True)
            assert len(family) >= 2
            # A terminal sends Ctrl-C to the whole process group.
            (os.killpg if number == signal.SIGINT else os.kill)(job.pid, number)
            assert "Traceback" not in job.stderr.read()
            eventually(lambda: all(map(is_gone, family)))  # noqa: B023


def test_too_little_memory_is_refused_before_anything_starts():
    options, needs = ClusterOptions(memory_limit="500MB"), Needs(memory_per_worker=900_000_001)
    with (
        pytest.raises(ClusterError, match="--memory-limit 901MB"),
        connect(options, Progress(quiet=True), needs=needs),
    ):
        pass


def test_a_worker_that_dies_while_starting_costs_only_time(tmp_path):
    preload, died = tmp_path / "die_once.py", tmp_path / "died"
    preload.write_text(
        "import contextlib, os\n"
        "with contextlib.suppress(FileExistsError):\n"
        f"    os.mkdir({str(died)!r})\n"
        "    os._exit(1)\n"
    )
    environment = os.environ | {"DASK_DISTRIBUTED__WORKER__PRELOAD": repr([str(preload)])}
    with script(tmp_path, JOB, "work", 0, env=environment) as job:
        output, errors = job.communicate()
    assert (job.returncode, output, died.exists()) == (0, "1\n", True), errors
