import subprocess
import sys

import pytest

from shardfit_cluster import ClusterError, ClusterOptions


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": 0}, "--workers .* not 0"),
        ({"memory_limit": "lots"}, "such as 2GB .* not 'lots'"),
        ({"memory_limit": "2"}, "such as 2GB"),
        ({"memory_limit": "0GB"}, "such as 2GB"),
        ({"scheduler": "http://127.0.0.1:8787"}, "tcp://HOST:8786"),
        ({"scheduler": "tcp://127.0.0.1"}, "tcp://HOST:8786"),
        ({"scheduler": "tcp://127.0.0.1:1", "profile": "x.toml"}, "Give only one"),
        ({"scheduler": "tcp://127.0.0.1:1", "memory_limit": "2GB"}, "can't go with --scheduler"),
        ({"client": "tcp://127.0.0.1:1"}, "running distributed.Client"),
        ({"profile": "absent.toml"}, "Can't read the cluster profile absent.toml"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ClusterError, match=message):
        ClusterOptions(**options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("class = ", "not valid TOML"),
        ("workers = 2", "class is missing"),
        ('class = "a.B"\nworkers = 0', "workers must be"),
        ('class = "a.B"\nhosts = []', "unknown key 'hosts'"),
    ],
)
def test_bad_profiles_are_refused(tmp_path, text, message):
    (tmp_path / "profile.toml").write_text(text)
    with pytest.raises(ClusterError, match=message):
        ClusterOptions(profile=str(tmp_path / "profile.toml"))


@pytest.mark.parametrize("secret", ["se/cret", "se@cret"])
def test_messages_drop_credentials(secret):
    error = ClusterError(f"can't read s3://key:{secret}@bucket/run?token=abc today")
    assert str(error) == "can't read s3://bucket/run today"


def test_options_progress_and_signals_work_without_importing_dask():
    code = """
import sys, shardfit_cluster as package
assert package.ClusterOptions().is_local
with package.Progress(quiet=True) as progress, progress.stage("a"):
    package.report_loss("net", 1, 1), package.report_done(1), package.stop_if_cancelled()
assert not {"dask", "distributed", "shardfit"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
