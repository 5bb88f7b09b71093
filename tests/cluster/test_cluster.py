"""The ways of running work, on one local cluster."""

import os
import re
import signal
import time
from contextvars import copy_context
from functools import partial
from itertools import count, islice
from urllib.request import urlopen

import dask
import dask.array as da
import psutil
import pytest
from distributed import get_worker

from shardfit_cluster import (
    ClusterError,
    ClusterOptions,
    Progress,
    connect,
    report_done,
    report_loss,
    stop_if_cancelled,
)
from tests.cluster.processes import eventually


@pytest.fixture(scope="module")
def progress():
    with Progress(quiet=True) as progress:
        yield progress


@pytest.fixture(scope="module")
def cluster(progress):
    # This is how often Dask looks. It still allows ten heartbeats, which take 5 s.
    impatient = {"distributed.scheduler.worker-ttl": "500ms"}
    with dask.config.set(impatient), connect(ClusterOptions(), progress) as cluster:
        yield cluster


@pytest.fixture(autouse=True)
def whole_and_idle(cluster):
    eventually(lambda: len(cluster.workers) == 4)
    yield
    eventually(
        lambda: (
            not cluster.client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
        )
    )


def signal_once(flag, number):
    """A task that sends a signal to the first worker that runs it."""

    def task(item):
        if item == 0 and not flag.exists():
            flag.touch()
            os.kill(os.getpid(), number)
        return item

    return task


def test_map_keeps_order_and_passes_arguments_untouched(cluster):
    looks_like_a_task = (len, "abc")
    results = cluster.map("pair", lambda *both: both, range(30), looks_like_a_task)
    assert results == [(item, looks_like_a_task) for item in range(30)]
    assert cluster.map("nothing", abs, []) == []


def test_as_many_tasks_as_workers_spread_over_all(cluster):
    def address(_):
        time.sleep(0.05)
        return get_worker().address

    assert set(cluster.map("where", address, range(4))) == {w.address for w in cluster.workers}


def test_stream_works_only_a_little_ahead(cluster):
    items = count()
    assert list(islice(cluster.stream("negate", lambda x: -x, items), 3)) == [0, -1, -2]
    assert next(items) <= 3 + 2 * cluster.slots


def test_compute_and_reduce_keep_order(cluster):
    words = [dask.delayed(str)(number) for number in range(37)]
    assert cluster.compute("words", words) == [str(number) for number in range(37)]
    assert cluster.reduce("join", words, "".join) == "".join(map(str, range(37)))
    assert cluster.reduce("join", words[:1], "".join) == "0"


def test_an_error_arrives_as_itself_and_frees_the_other_threads(cluster, tmp_path):
    def task(item):
        if item == 3:
            while len(list(tmp_path.iterdir())) < 3:
                time.sleep(0.01)
            raise KeyError("brand")
        (tmp_path / str(item)).touch()
        try:
            while True:
                stop_if_cancelled()
                time.sleep(0.01)
        finally:
            (tmp_path / str(item)).unlink()

    with pytest.raises(KeyError, match="brand"):
        cluster.map("fail", task, range(4))
    eventually(lambda: not list(tmp_path.iterdir()))


def test_tasks_have_names_and_spans_and_report_losses(cluster, progress):
    def train(step):
        report_done(0.5)
        report_loss("net", step, 1 / step)
        return get_worker().get_current_task()

    with progress.stage("training"):
        keys = cluster.map("train net", train, [1, 2])
    assert {dask.utils.key_split(key) for key in keys} == {"train net"}
    assert sorted(progress.curves["net"]) == [(1, 1), (2, 0.5)]
    assert cluster.client.run_on_scheduler(
        lambda dask_scheduler: (
            ("training",) in dask_scheduler.extensions["spans"].spans_search_by_name
        )
    )


def test_only_scope_sends_other_libraries_work_to_the_workers(cluster):
    pid = da.zeros(1).map_blocks(lambda block: block + os.getpid())
    with cluster.scope():
        assert pid.compute()[0] != os.getpid()
    assert pid.compute()[0] == os.getpid()


def test_scopes_that_end_out_of_order_leave_no_setting(cluster):
    first, second = [(copy_context(), cluster.scope()) for _ in range(2)]
    for context, scope in first, second:
        context.run(scope.__enter__)
    first[0].run(first[1].__exit__, None, None, None)
    assert dask.config.get("scheduler") == "dask.distributed"
    second[0].run(second[1].__exit__, None, None, None)
    assert dask.config.get("scheduler", None) is None


def test_dasks_dashboard_is_served_and_the_report_needs_no_network(cluster):
    cluster.map("reported", abs, range(4))
    report = cluster.performance_report()
    assert "reported" in report
    assert not re.search(r"<(script|link)[^>]*(src|href)=\"http", report)

    def status_page():
        try:
            return urlopen(cluster.client.dashboard_link).read()
        except OSError:
            return None

    assert b"Dask" in eventually(status_page)


def test_everything_listens_on_loopback_only(cluster):
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [socket for process in family for socket in process.net_connections()]
    assert {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_killed_or_stalled_worker_only_costs_time(cluster, tmp_path, number):
    task = signal_once(tmp_path / "flag", number)
    assert cluster.map("survive", task, range(8)) == list(range(8))


def test_a_task_that_kills_every_worker_is_blamed_on_memory(cluster):
    with pytest.raises(ClusterError, match=r"died while running 'greedy'.*--memory-limit"):
        cluster.map("greedy", lambda _: os._exit(1), [0])


def test_a_collective_is_called_again_only_after_a_lost_worker(cluster, tmp_path):
    task, calls = signal_once(tmp_path / "flag", signal.SIGKILL), []

    def pinned(workers):
        calls.append(workers)
        submit = cluster.client.submit
        futures = [submit(task, rank, workers=[w], pure=False) for rank, w in enumerate(workers)]
        return cluster.client.gather(futures)

    assert cluster.collective(pinned)[:3] == [0, 1, 2]
    assert len(calls) == 2
    assert calls[0][0] not in calls[1]
    with pytest.raises(ZeroDivisionError):
        cluster.collective(lambda workers: calls.append(workers) or 1 / 0)
    assert len(calls) == 3


def test_a_worker_stuck_in_a_failed_collective_is_replaced(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("shardfit_cluster.collective_watch._SECONDS_WITH_NANNY", 0.2)
    flag, calls = tmp_path / "stuck", []

    def stick():
        flag.touch()
        time.sleep(600)

    def pinned(workers):
        calls.append(workers)
        submit = partial(cluster.client.submit, pure=False)
        if len(calls) == 1:
            stuck = submit(stick, workers=workers[:1])
            eventually(flag.exists)
            cluster.client.gather([stuck, submit(os._exit, 1, workers=workers[1:2])])
        return cluster.client.gather([submit(abs, -1, workers=[w]) for w in workers])

    assert set(cluster.collective(pinned)) == {1}
    assert set(calls[0]) - set(calls[-1]) == set(calls[0][:2])
