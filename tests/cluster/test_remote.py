"""Jobs on a scheduler and workers that somebody else started."""

import json
import logging
import os
import shutil
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise
from urllib.request import urlopen

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, get_worker
from threadpoolctl import threadpool_info

from shardfit_cluster import ClusterError, ClusterOptions, Needs, Progress, connect, report_loss
from tests.cluster.processes import eventually, scheduler, script, worker


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    quick_leases = {"DASK_DISTRIBUTED__SCHEDULER__LOCKS__LEASE_VALIDATION_INTERVAL": "200ms"}
    with (
        dask.config.set({"distributed.scheduler.locks.lease-timeout": "3s"}),
        scheduler(tmp_path_factory.mktemp("scheduler"), env=quick_leases) as address,
        worker(address, threads=2),
        worker(address, threads=2),
    ):
        yield address


@pytest.fixture(autouse=True)
def owner(address):
    """The owner's client, which checks that each test leaves the cluster running and clean."""

    def leftovers(dask_scheduler):
        names = [*dask_scheduler.plugins, *dask_scheduler.handlers]
        held = [*dask_scheduler.tasks, *dask_scheduler.extensions["multi_locks"].requests]
        return held + [name for name in names if "shardfit" in name]

    with Client(address, set_as_default=False) as client:
        eventually(lambda: len(client.nthreads()) == 2)
        yield client
        eventually(lambda: not client.run_on_scheduler(leftovers))


@contextmanager
def job(address, workers=None, progress=None, **needs):
    options = ClusterOptions(scheduler=address, workers=workers)
    with connect(options, progress or Progress(quiet=True), needs=Needs(**needs)) as cluster:
        yield cluster


def locate():
    def where(_):
        time.sleep(0.02)
        return get_worker().address

    return where


def test_a_users_client_is_left_open(owner):
    with connect(ClusterOptions(client=owner), Progress(quiet=True)) as cluster:
        assert cluster.slots == 4
        assert cluster.map("abs", abs, [-1]) == [1]
    assert owner.submit(abs, -2).result() == 2


def test_capped_jobs_keep_to_different_workers_even_in_other_libraries(address):
    with job(address, workers=1) as first, job(address, workers=1) as second:
        assert first.workers != second.workers
        for cluster in first, second:
            (own,) = cluster.workers
            assert set(cluster.map("where", locate(), range(12))) == {own.address}
            with cluster.scope():
                assert set(dask.compute(*map(dask.delayed(locate()), range(12)))) == {own.address}


def test_tasks_keep_to_their_memory_and_threads(address):
    def hold(_):
        start = time.monotonic()
        np.ones((2, 2)) @ np.ones((2, 2))
        time.sleep(0.05)
        return start, time.monotonic()

    def blas_threads(_):
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with job(address, workers=1) as cluster:
        spells = sorted(cluster.map("hold", hold, range(6), memory=10**9))
        assert cluster.map("threads", blas_threads, [0]) == [{1}]
    assert all(earlier[1] <= later[0] for earlier, later in pairwise(spells))


def test_a_late_worker_gets_work_and_a_capped_job_replaces_a_lost_one(address):
    with job(address) as cluster:
        early = {member.address for member in cluster.workers}
        with job(address, workers=2), worker(address) as process, ThreadPoolExecutor() as pool:
            eventually(lambda: len(cluster.workers) == 3)
            assert set(cluster.map("where", locate(), range(30))) > early
            with job(address, workers=1) as capped:
                assert capped.workers[0].address not in early
                late = process.pid

                def die_there(item):
                    return os._exit(1) if os.getpid() == late else item

                assert pool.submit(capped.map, "move", die_there, [1, 2]).result(60) == [1, 2]


def test_two_jobs_that_reach_xgboost_at_once_both_finish(address):
    from xgboost import dask as dxgb

    def train(seed):
        rows = da.random.default_rng(seed).random((400, 3), chunks=(100, 3))
        with job(address, packages=["xgboost"]) as cluster:

            def boost(workers):
                matrix = dxgb.DaskDMatrix(cluster.client, rows, rows[:, 0])
                return dxgb.train(cluster.client, {"nthread": 1}, matrix, 3)["booster"]

            return cluster.collective(boost).num_boosted_rounds()

    before = dask.config.serialize(dask.config.get("distributed"))
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(train, [1, 2])) == [3, 3]
    assert dask.config.serialize(dask.config.get("distributed")) == before
    assert dask.config.get("scheduler", None) is None


HOLDER = """
import sys, time
from distributed import MultiLock
from shardfit_cluster import ClusterOptions, Progress, connect, stop_if_cancelled

def spin(flag):
    open(flag, "w").close()
    while True:
        stop_if_cancelled()
        time.sleep(0.02)

def hold(workers):
    MultiLock(workers, cluster.client).acquire()  # As xgboost.dask does.
    cluster.map("spin", spin, [sys.argv[2]] * cluster.slots)

with connect(ClusterOptions(scheduler=sys.argv[1]), Progress()) as cluster:
    cluster.collective(hold)
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_job_frees_its_threads_and_locks_for_another(address, tmp_path, number):
    flag = tmp_path / "spinning"
    with job(address) as cluster, script(tmp_path, HOLDER, address, flag) as other:
        eventually(flag.exists)
        other.send_signal(number)
        assert cluster.collective(lambda _: cluster.map("abs", abs, [-1] * 8)) == [1] * 8


def test_the_preflight_passes_and_leaves_no_file(address, tmp_path):
    with job(address, packages=["xgboost"], storage=[str(tmp_path)]) as cluster:
        assert len(cluster.workers) == 2
    assert not list(tmp_path.iterdir())


def test_the_preflight_names_the_worker_and_the_cure(address, owner, tmp_path):
    (metadata := tmp_path / "xgboost-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: xgboost\nVersion: 1.0\n")
    sound = set(owner.nthreads())
    needs = {"packages": ["xgboost"], "memory_per_worker": 10**9, "storage": ["memory://run"]}
    with worker(address, memory="800MB", env={"PYTHONPATH": str(tmp_path)}):
        (odd,) = eventually(lambda: set(owner.nthreads()) - sound)
        with pytest.raises(ClusterError) as refusal, job(address, **needs) as cluster:
            cluster.map("abs", abs, [1])
    message = str(refusal.value)
    assert f"Worker {odd} has xgboost 1.0" in message
    assert f"Worker {odd} has a memory limit of 800MB" in message
    assert message.count("can't read memory://run") == 1


def test_a_profile_of_deep_stacks_is_reported_without_a_warning(
    address, owner, caplog, monkeypatch
):
    def nest_calls(depth):
        return nest_calls(depth - 1) if depth else time.sleep(0.3)

    logger = logging.getLogger("distributed.sizeof")
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    monkeypatch.setattr(logger, "propagate", False)
    owner.forward_logging(logger.name)
    with job(address) as cluster:
        cluster.map("deep", nest_calls, [150])
        owner.run(lambda dask_worker: dask_worker.cycle_profile())
        assert "nest_calls" in cluster.performance_report()
    owner.run(lambda: logger.warning("last"))
    eventually(lambda: caplog.messages.count("last") == 2)
    owner.unforward_logging(logger.name)
    assert "Sizeof" not in caplog.text


def test_a_scheduler_that_is_not_there_is_the_users_to_fix():
    with socket.socket() as unused, dask.config.set({"distributed.comm.timeouts.connect": "0.3s"}):
        unused.bind(("127.0.0.1", 0))
        with (
            pytest.raises(ClusterError, match="Can't connect to the scheduler"),
            job(f"tcp://127.0.0.1:{unused.getsockname()[1]}"),
        ):
            pass


@pytest.fixture
def page(address):
    """The address of a page that shows two jobs."""
    first, second = Progress(quiet=True), Progress(quiet=True)
    with job(address, progress=first) as cluster, job(address, progress=second):
        with first.stage("fit", rows=1000):
            cluster.map("fit", lambda step: report_loss("net", step, 1 / step), [1, 2, 4])
        second.score("<img src=x>", "rmsle", 0.4321)
        link = cluster.client.dashboard_link.replace("status", "shardfit")
        eventually(
            lambda: all(word in urlopen(f"{link}.json").read() for word in [b"done", b"img"])
        )
        yield link


def test_the_page_keeps_jobs_apart(page):
    first, second = json.load(urlopen(f"{page}.json")).values()
    assert first["curves"] == {"net": [[1, 1], [2, 0.5], [4, 0.25]]}
    assert second == {"stages": [], "curves": {}, "scores": [["<img src=x>", "rmsle", "0.4321"]]}


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_a_browser_draws_the_page(page, tmp_path):
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom virtual-time-budget=1500"
    flags += " no-sandbox" if os.geteuid() == 0 else ""
    command = ["chromium", *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path}"]
    drawn = subprocess.run([*command, page], capture_output=True, text=True, check=True).stdout
    assert drawn.count("<section>") == 2
    assert "<td>&lt;img src=x&gt;</td>" in drawn
    assert "<b>net</b> loss 0.25" in drawn
