import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest
from distributed import WorkerPlugin

import shardfit
from tests.cluster.processes import eventually
from tests.pipeline.failures.processes import (
    LONG_TREES,
    assert_same_scores,
    has_checkpoint,
)


class DieOncePerStage(WorkerPlugin):
    name = "die-once-per-stage"

    def __init__(self, graves):
        self.graves = graves

    def setup(self, worker):
        self.worker = worker

    def transition(self, key, start, finish, **details):
        if finish == "executing":
            with suppress(FileExistsError):
                (self.graves / self.worker.state.tasks[key].span_id).mkdir()
                os.kill(os.getpid(), signal.SIGKILL)


def test_a_worker_killed_in_every_stage_costs_only_time(own_client, train, undisturbed, tmp_path):
    graves = tmp_path / "graves"
    graves.mkdir()
    own_client.register_plugin(DieOncePerStage(graves))
    try:
        run = train(client=own_client)
    finally:
        own_client.unregister_worker_plugin(DieOncePerStage.name)

    assert len(list(graves.iterdir())) >= len(run.results.seconds.keys() - {"ingest"})
    assert_same_scores(run, undisturbed)


@pytest.fixture(scope="module")
def calm(own_client, listings, recipe, fill_cache, tmp_path_factory):
    fill_cache(folder := tmp_path_factory.mktemp("calm"))
    own_client.wait_for_workers(3)
    long = recipe(**LONG_TREES)
    return shardfit.train(listings.train, recipe=long, out=folder / "run", client=own_client)


@pytest.mark.parametrize("harm", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "stalled"])
def test_xgboost_goes_on_from_its_checkpoint(
    harm, own_client, calm, cache, train, tmp_path, capsys
):
    own_client.wait_for_workers(3)
    victim = psutil.Process(min(own_client.run(os.getpid).values()))

    with ThreadPoolExecutor() as threads:
        job = threads.submit(train, models=LONG_TREES, client=own_client)
        eventually(lambda: has_checkpoint(tmp_path) or job.done())
        victim.send_signal(harm)
        run = job.result()

    assert "trees: going on from round" in capsys.readouterr().err
    assert_same_scores(run, calm)
    assert boosted_rounds(tmp_path / "run") == LONG_TREES["trees"]["rounds"]


def boosted_rounds(run):
    import xgboost

    return xgboost.Booster(model_file=next(run.rglob("*.ubj"))).num_boosted_rounds()
