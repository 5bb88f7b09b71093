"""The whole job on an S3 server on loopback, with workers that can't see the client's files."""

import os
import subprocess
import sys
import uuid

import pandas as pd
import pytest
import s3fs
from distributed import LocalCluster
from moto.server import ThreadedMotoServer

import shardfit
from tests.cluster.processes import worker
from tests.pipeline.failures.processes import assert_same_scores

KEY, SECRET = "dummy-key-id", "dummy-secret-key"


@pytest.fixture(scope="module")
def s3():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_S3"))]:
            patch.delenv(name)
        for name, value in settings.items():
            patch.setenv(name, value)
        s3fs.S3FileSystem.clear_instance_cache()
        yield s3fs.S3FileSystem(use_listings_cache=False)
    s3fs.S3FileSystem.clear_instance_cache()
    server.stop()


@pytest.fixture(scope="module")
def scheduler(s3, tmp_path_factory):
    """Where that is allowed, an empty disk hides all the tests' files from the two workers."""
    hide = f'mount -t tmpfs tmpfs "{tmp_path_factory.getbasetemp()}"'
    apart = ["unshare", "--mount", "sh", "-c", f'{hide} && exec "$@"', "sh"]
    if sys.platform != "linux" or subprocess.run([*apart, "true"], capture_output=True).returncode:
        apart = []
    on_loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, scheduler_kwargs={"dashboard": False}, **on_loopback) as cluster:
        address = cluster.scheduler_address
        with worker(address, under=apart), worker(address, under=apart):
            cluster.wait_for_workers(2, timeout=120)
            yield address


@pytest.fixture
def bucket(s3):
    s3.mkdir(name := uuid.uuid4().hex)
    return f"s3://{name}"


def test_data_run_and_cache_on_s3(
    s3, bucket, scheduler, listings, recipe, undisturbed, tmp_path, capfd
):
    for file in (listings.train, listings.valid, listings.test):
        s3.put_file(str(file), f"{bucket}/{file.name}")
    trained = shardfit.train(
        f"{bucket}/train.tsv",
        recipe=recipe(),
        out=f"{bucket}/runs/first",
        predict=f"{bucket}/test.tsv",
        scheduler=scheduler,
    )
    run = shardfit.load(f"{bucket}/runs/first")
    evaluation = run.evaluate(f"{bucket}/valid.tsv", scheduler=scheduler)
    run.write_predictions(listings.test, f"{bucket}/prices.csv", scheduler=scheduler)

    assert_same_scores(trained, undisturbed)
    assert evaluation.score == pytest.approx(undisturbed.evaluate(listings.valid).score, abs=0.001)
    here = run.predict(listings.test).to_numpy()
    for name in ("prices.csv", "runs/first/submission.csv"):
        with s3.open(f"{bucket}/{name}") as file:
            assert pd.read_csv(file)["price"].to_numpy() == pytest.approx(here)
    written = b"".join(s3.cat(s3.find(bucket)).values()) + "".join(capfd.readouterr()).encode()
    assert b"fit trees: done" in written
    assert KEY.encode() not in written
    assert SECRET.encode() not in written
    assert not s3.glob(f"{bucket}/runs/**/.shardfit-lease*")


def test_local_data_with_a_run_on_s3_is_reused_only_while_the_cache_is_whole(
    s3, bucket, scheduler, listings, recipe, undisturbed
):
    def train(name):
        options = {"recipe": recipe(), "preset": "fast", "scheduler": scheduler}
        return shardfit.train(listings.train, out=f"{bucket}/{name}", **options)

    train("first")
    damaged = s3.glob(f"{bucket}/.shardfit-cache/fit.*/predictions/*")[0]
    s3.pipe_file(damaged, bytes(s3.size(damaged)))
    second = train("second").results

    assert set(second.seconds) == {"fit ridge", "save"}
    assert second.score == pytest.approx(undisturbed.results.models["ridge"].score, abs=1e-3)


def test_a_missing_bucket_is_told_and_not_made(s3, listings, recipe):
    with pytest.raises(shardfit.InputError, match=r"Can't reach s3://mistyped/run: .*bucket"):
        shardfit.train(listings.train, recipe=recipe(), out="s3://mistyped/run")
    assert not s3.exists("mistyped")
