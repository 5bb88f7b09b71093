import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import SchedulerPlugin

import shardfit
from tests.cluster.processes import eventually
from tests.pipeline.failures.processes import (
    LONG_TREES,
    assert_same_scores,
    before_stage,
    has_checkpoint,
    shardfit_command,
)


class WorkDone(SchedulerPlugin):
    """The kinds of task that each worker finished."""

    def __init__(self):
        self.by_worker = {}

    def transition(self, key, start, finish, *, worker=None, **details):
        if (start, finish) == ("processing", "memory"):
            self.by_worker.setdefault(worker, []).append(str(key))


@pytest.fixture
def work(own_client):
    scheduler, plugin = own_client.cluster.scheduler, WorkDone()
    scheduler.add_plugin(plugin, name="work-done")
    yield plugin.by_worker
    scheduler.remove_plugin("work-done")


@pytest.fixture(autouse=True)
def cluster_is_left_clean(own_client):
    def held():
        scheduler = own_client.cluster.scheduler
        return {
            "tasks": set(scheduler.tasks),
            "clients": set(scheduler.clients),
            "plugins": set(scheduler.plugins) - {"task-stream", "work-done"},
            "locks": set(scheduler.extensions["multi_locks"].requests),
            "results": sum(own_client.run(lambda dask_worker: len(dask_worker.data)).values()),
        }

    before = held()
    yield
    eventually(lambda: held() == before)


def test_the_cap_on_workers_holds_in_xgboost_and_dask_ml(own_client, train, work, undisturbed):
    run = train(scheduler=own_client.scheduler.address, workers=2)

    assert len(work) == 2
    assert all(any("_matrix" in key for key in keys) for keys in work.values())
    assert any("fit-" in key for keys in work.values() for key in keys)
    assert_same_scores(run, undisturbed)


def test_the_same_workers_grow_the_same_trees(
    own_client, listings, quick_recipe, fill_cache, tmp_path
):
    recipe = quick_recipe(presets={"balanced": ["trees"]})
    recipe["models"]["trees"] |= {"one_task_rows": 0, "bins": 16}
    for name in "abc":
        fill_cache(tmp_path / name)
    runs = [
        shardfit.train(listings.train, recipe=recipe, out=tmp_path / n / "run", client=own_client)
        for n in "abc"
    ]

    assert all("fit trees" in run.results.seconds for run in runs)
    assert len({run.results.score for run in runs}) == 1


def test_two_jobs_reach_xgboost_at_once(own_client, cache, train):
    with ThreadPoolExecutor() as threads:
        jobs = [threads.submit(train, name, models=LONG_TREES, client=own_client) for name in "ab"]
        first, second = (job.result() for job in jobs)

    assert "fit trees" not in first.results.reused + second.results.reused
    assert_same_scores(first, second)


def test_ctrl_c_in_xgboost_leaves_the_other_job_alone(
    own_client, cache, train, listings, recipe_file, undisturbed, tmp_path, capsys
):
    shutil.rmtree(next(stage for stage in cache.glob("fit.*") if any(stage.rglob("*.ubj"))))
    endless = recipe_file(trees={"rounds": 100_000})
    where = "--out", tmp_path / "stopped", "--scheduler", own_client.scheduler.address
    with (
        ThreadPoolExecutor() as threads,
        shardfit_command("train", listings.train, "--recipe", endless, *where) as command,
    ):
        eventually(lambda: has_checkpoint(tmp_path) or command.poll() is not None)
        other = threads.submit(train, client=own_client)
        eventually(lambda: "Waiting for another job" in capsys.readouterr().err or other.done())
        command.send_signal(signal.SIGINT)
        _, log = command.communicate()

        assert command.returncode == 130
        assert "Traceback" not in log
        assert_same_scores(other.result(), undisturbed)
    assert not (tmp_path / "stopped").exists()
    # The interrupted workers have left their group, or training alone would wait for it.
    alone = train("alone", models={"trees": {"one_task_rows": 10**6}}, client=own_client)
    assert_same_scores(alone, undisturbed)


def test_a_client_killed_in_xgboost_frees_the_cluster_and_resumes(
    own_client, train, listings, recipe_file, tmp_path
):
    arguments = "train", listings.train, "--recipe", recipe_file(**LONG_TREES)
    where = "--out", tmp_path / "run", "--scheduler", own_client.scheduler.address
    with shardfit_command(*arguments, *where) as command:
        eventually(lambda: has_checkpoint(tmp_path) or command.poll() is not None)
    resumed = train(models=LONG_TREES, scheduler=own_client.scheduler.address)

    assert "fit ridge" in resumed.results.reused
    assert "fit trees" in resumed.results.seconds


def test_workers_that_join_get_work_and_shards_give_the_same_nets_on_any_number(
    own_client, train, work, undisturbed, tmp_path, monkeypatch
):
    sharded = {"nets": {"shards": 4, "epochs": 4}}
    on_three = train("three", models=sharded, client=own_client, cache=tmp_path / "other")
    first_workers = set(work)
    work.clear()

    def add_workers():
        own_client.cluster.scale(7)
        own_client.wait_for_workers(7)

    before_stage(monkeypatch, "fit ridge", add_workers)
    on_seven = train(models=sharded, client=own_client)

    assert len(first_workers) == 3
    assert len([keys for keys in work.values() if any("nets-" in key for key in keys)]) > 5
    assert_same_scores(on_seven, on_three)
    assert on_seven.results.models["nets"].score < undisturbed.results.baseline - 0.1
