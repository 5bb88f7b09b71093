import json
import os
import subprocess
import sys

import pytest

from shardfit_cluster import Progress


def test_without_a_terminal_progress_is_plain_lines(capsys):
    with Progress() as progress:
        with progress.stage("read", rows=10):
            pass
        progress.reused("features")
        progress.score("[red]net\x1b", "rmsle", 0.45)
    output = capsys.readouterr()
    started, done, *others = output.err.splitlines()
    assert (output.out, started) == ("", "read: started")
    assert done.startswith("read: done in ")
    assert others == ["features: reused from the cache", "[red]net\\x1b: rmsle 0.45"]
    assert list(progress.seconds) == ["read"]


def test_tasks_and_their_fractions_give_speed_and_time_left():
    with (
        Progress(quiet=True) as progress,
        progress.stage("fit", 100),
        progress.counting(4) as tasks,
    ):
        tasks.start_task("a")
        tasks.start_task("b")
        tasks.finish_task("a")
        progress.advance_task("b", 0.5)
        (stage,) = progress.snapshot()["stages"]
    assert stage["fraction"] == 0.375
    assert stage["rows_per_second"] * stage["seconds_left"] == pytest.approx(62.5)


def test_snapshots_are_small_strict_json():
    progress = Progress(quiet=True)
    for step in range(5000):
        progress.loss("net", step, float("nan") if step == 7 else 1 / (step + 1))
    progress.score("net", "auc", float("nan"))
    curve = json.loads(json.dumps(progress.snapshot(), allow_nan=False))["curves"]["net"]
    assert len(curve) <= 200
    assert curve[-1][0] == 4999


def test_a_terminal_shows_names_as_they_are_and_leaves_standard_output_alone():
    pty = pytest.importorskip("pty")
    code = """
from shardfit_cluster import Progress
with Progress() as progress, progress.stage("[/bold] :smile:"):
    print("result")
"""
    screen, terminal = pty.openpty()
    options = {"stderr": terminal, "env": {**os.environ, "TERM": "xterm"}, "text": True}
    assert subprocess.check_output([sys.executable, "-c", code], **options) == "result\n"
    shown = os.read(screen, 2**16).decode()
    os.close(screen)
    os.close(terminal)
    assert "[/bold] :smile:: done in" in shown
    assert "\x1b[" in shown


def test_credentials_in_a_stages_name_are_shown_nowhere(capsys):
    with Progress() as progress, progress.stage("read s3://key:secret@bucket/train.tsv"):
        progress.reused("s3://key:secret@bucket/test.tsv")
    assert "secret" not in f"{capsys.readouterr()}{progress.snapshot()}{progress.seconds}"
