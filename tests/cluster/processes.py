"""Real schedulers, workers and clients for the tests, all on loopback."""

import json
import os
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager, suppress

import psutil


def eventually(condition, seconds=180):
    """Return the condition's first true value. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def python(*arguments, env=None, under=(), **options):
    """Run Python, `under` another command if given, and kill its family when the block ends."""
    command = [*under, sys.executable, *map(str, arguments)]
    with psutil.Popen(command, env={**os.environ, **(env or {})}, text=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                for member in [process, *process.children(recursive=True)]:
                    with suppress(psutil.NoSuchProcess):
                        member.kill()


def script(folder, source, *arguments, **options):
    path = folder / "job.py"
    path.write_text(textwrap.dedent(source))
    return python(path, *arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)


@contextmanager
def scheduler(folder, *arguments, env=None):
    """Yield the address of a `dask scheduler`."""
    file = folder / "scheduler.json"
    command = ["-m", "distributed.cli.dask_scheduler", "--host", "127.0.0.1", "--port", "0"]
    command += ["--dashboard-address", "127.0.0.1:0", "--scheduler-file", file, *arguments]
    with python(*command, env=env, stderr=subprocess.DEVNULL):
        eventually(lambda: file.exists() and file.read_text().endswith("}"))
        yield json.loads(file.read_text())["address"]


def worker(address, *, threads=1, memory="2GB", **options):
    command = ["-m", "distributed.cli.dask_worker", address, "--host", "127.0.0.1", "--no-nanny"]
    command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    command += ["--nthreads", threads, "--memory-limit", memory]
    return python(*command, stderr=subprocess.DEVNULL, **options)
