import errno
import os
import shutil
import subprocess
from types import SimpleNamespace

import pytest

import shardfit
from shardfit.storage.cache import open_cache
from shardfit.storage.disk import make_room
from shardfit.storage.place import Place
from shardfit_cluster import Progress
from tests.pipeline.failures.processes import before_stage

QUIET = Progress(quiet=True)


def store(cache, name, size=1000):
    def build(place):
        (place / "content").write_bytes(bytes(size))
        (place / f".content.{'0' * 32}").write_bytes(b"left by a killed worker")
        return size

    return cache.stage(name, "0" * 32, int, build)


def use(folder, *names, limit=None):
    with open_cache(Place.at(folder), limit, QUIET) as cache:
        for name in names:
            store(cache, name)


def stages(folder):
    return {file.parent.name.split(".")[0] for file in folder.glob("*/content")}


def report_free(monkeypatch, free):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free()))


def test_the_stages_unused_for_longest_go_first(tmp_path):
    use(tmp_path, "a", "b", "c")
    use(tmp_path, "a", "d", limit=2000)

    assert stages(tmp_path) == {"a", "d"}
    assert not list(tmp_path.rglob(".*"))


def test_what_a_running_job_holds_is_never_evicted(tmp_path):
    use(tmp_path, "reused", "idle")
    with open_cache(Place.at(tmp_path), None, QUIET) as running, running.scratch() as scratch:
        store(running, "reused")
        store(running, "built")
        (scratch / "content").write_bytes(b"in use")
        use(tmp_path, "other", limit=0)

        assert stages(tmp_path) == {"reused", "built", "scratch"}


def test_other_files_in_the_cache_s_folder_stay(tmp_path):
    theirs = [tmp_path / "notes.txt", tmp_path / "ingest.old" / "receipt.json"]
    for file in theirs:
        file.parent.mkdir(exist_ok=True)
        file.write_text("{}")
    use(tmp_path, "a", limit=0)

    assert {file for file in tmp_path.rglob("*") if file.is_file()} == set(theirs)


def test_room_is_made_by_evicting_no_more_than_it_takes(tmp_path, monkeypatch):
    use(tmp_path, *"abcdefgh")
    report_free(monkeypatch, lambda: 8000 - 1000 * len(stages(tmp_path)))
    with open_cache(Place.at(tmp_path), None, QUIET) as cache:
        with pytest.raises(shardfit.InputError, match="Make room"):
            make_room(cache, 10**6)
        assert len(stages(tmp_path)) == 8
        make_room(cache, 100)

    assert stages(tmp_path) == set("bcdefgh")


def test_a_job_that_cannot_fit_is_refused_before_it_trains(train, client, tmp_path, monkeypatch):
    report_free(monkeypatch, lambda: 10**6)
    with pytest.raises(shardfit.InputError, match=r"needs about \d+ MB more .* has 1 MB free"):
        train(client=client)

    assert [path.name.split(".")[0] for path in tmp_path.glob(".shardfit-cache/*")] == ["ingest"]


def test_a_finished_run_needs_no_cache(train, client, listings, tmp_path):
    run = train(preset="fast", cache_limit="1KB", client=client)

    assert sum(file.stat().st_size for file in tmp_path.glob(".shardfit-cache/*/*.arrow")) < 1000
    assert run.evaluate(listings.valid).score < run.results.baseline - 0.1


def fill_up_at(name):
    """On a worker: fail as a full disk does, when a file of this name is written."""

    def replace(source, target, replace=os.replace):
        if os.path.basename(target) == name:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        replace(source, target)

    if name:
        replace.original, os.replace = os.replace, replace
    else:
        os.replace = os.replace.original


def test_a_worker_s_full_disk_is_told_and_the_run_resumes(train, client, undisturbed, tmp_path):
    client.run(fill_up_at, "member-1.arrow")
    try:
        with pytest.raises(shardfit.InputError, match=r"disk is full while writing .*member-1"):
            train(client=client)
    finally:
        client.run(fill_up_at, None)
    run = train(client=client)

    assert {"featurize", "fit ridge"} <= set(run.results.reused)
    assert run.results.score == pytest.approx(undisturbed.results.score, abs=0.001)


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", disk]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("Mounting a small disk takes Linux and root's rights.")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.parametrize("stage", ["prepare", "fit trees", "save"])
def test_a_disk_that_fills_is_told_and_the_run_resumes(
    stage, small_disk, train, client, undisturbed, monkeypatch
):
    ballast = small_disk / "ballast"

    def fill():
        ballast.write_bytes(bytes(shutil.disk_usage(small_disk).free))

    with monkeypatch.context() as patch:
        before_stage(patch, stage, fill)
        with pytest.raises(shardfit.InputError, match="Make room"):
            train("disk/run", client=client)
    ballast.unlink()
    run = train("disk/run", client=client)

    assert "ingest" in run.results.reused
    assert stage in run.results.seconds
    assert run.results.score == pytest.approx(undisturbed.results.score, abs=0.001)
