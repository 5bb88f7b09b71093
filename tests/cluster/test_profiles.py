"""The profiles in conf/clusters. SLURM's and Kubernetes' are only rendered, never run."""

import inspect
import os
import sys
import tomllib
from pathlib import Path
from pkgutil import resolve_name

import psutil
import pytest
import tomli_w

from shardfit_cluster import ClusterError, ClusterOptions, Progress, connect
from shardfit_cluster.profiles import read_profile
from tests.cluster.processes import eventually, is_gone, script

PROFILES = Path(__file__).parents[2] / "conf" / "clusters"

SSH_SERVER = """
import asyncio, os, signal, sys
from subprocess import DEVNULL, PIPE
import asyncssh

async def run(session):
    child = await asyncio.create_subprocess_shell(
        "exec " + session.command, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, start_new_session=True
    )
    await session.redirect(stdout=child.stdout, stderr=child.stderr, send_eof=False)
    ended = [asyncio.create_task(end) for end in (child.wait(), session.wait_closed())]
    await asyncio.wait(ended, return_when=asyncio.FIRST_COMPLETED)
    if child.returncode is None:
        os.killpg(child.pid, signal.SIGKILL)
    session.exit(await child.wait())

async def serve(key):
    server = await asyncssh.listen(
        "127.0.0.1", 0, server_host_keys=[key], authorized_client_keys=key + ".pub",
        process_factory=run, encoding=None,
    )
    print(server.get_port(), flush=True)
    await server.wait_closed()

asyncio.run(serve(sys.argv[1]))
"""


def test_options_override_the_local_profile():
    options = ClusterOptions(profile=str(PROFILES / "local.toml"), workers=1, memory_limit="1GB")
    assert options.is_local
    with connect(options, Progress(quiet=True)) as cluster:
        assert [worker.memory_limit for worker in cluster.workers] == [10**9]


def test_the_ssh_profile_runs_a_job_and_stops_its_processes(tmp_path):
    import asyncssh

    key = asyncssh.generate_private_key("ssh-ed25519")
    key.write_private_key(tmp_path / "key")
    key.write_public_key(tmp_path / "key.pub")
    with script(tmp_path, SSH_SERVER, tmp_path / "key") as server:
        port = int(server.stdout.readline())
        known_hosts = tmp_path / "known_hosts"
        known_hosts.write_text(f"[127.0.0.1]:{port} {key.export_public_key().decode()}")
        profile = tomllib.loads((PROFILES / "ssh.toml").read_text())
        arguments = profile["arguments"]
        arguments.update(hosts=["127.0.0.1"] * 2, remote_python=sys.executable)
        arguments["connect_options"].update(
            port=port,
            client_keys=[str(tmp_path / "key")],
            known_hosts=str(known_hosts),
            config=[],
            agent_path="",
        )
        loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        arguments["scheduler_options"].update(loopback, port=0)
        arguments["worker_options"].update(loopback, n_workers=1)
        (path := tmp_path / "ssh.toml").write_text(tomli_w.dumps(profile))

        with connect(ClusterOptions(profile=str(path)), Progress(quiet=True)) as cluster:
            (pid,) = cluster.map("pid", lambda _: os.getpid(), [0])
            family = server.children(recursive=True)
            assert psutil.Process(pid) in family
        eventually(lambda: all(map(is_gone, family)))


def test_the_slurm_profile_gives_a_job_script_for_four_workers():
    profile = read_profile(str(PROFILES / "slurm.toml"))
    arguments = {
        key: value for key, value in profile.arguments.items() if key != "scheduler_options"
    }
    job = resolve_name(profile.manager).job_cls("tcp://scheduler:8786", name="0", **arguments)
    text = job.job_script()
    for part in ["-J shardfit", "-p normal", "--cpus-per-task=4", "--mem=16G", "-t 02:00:00"]:
        assert f"#SBATCH {part}" in text
    for part in ["tcp://scheduler:8786", "--nworkers 4", "--nthreads 1", "--memory-limit 4.00GiB"]:
        assert part in text


def test_the_kubernetes_profile_gives_a_manifest_with_its_image_and_limits():
    from dask_kubernetes.operator import make_cluster_spec

    profile = read_profile(str(PROFILES / "kubernetes.toml"))
    assert set(profile.arguments) <= set(
        inspect.signature(resolve_name(profile.manager)).parameters
    )
    accepted = inspect.signature(make_cluster_spec).parameters
    manifest = make_cluster_spec(**{k: v for k, v in profile.arguments.items() if k in accepted})
    assert manifest["kind"] == "DaskCluster"
    assert manifest["spec"]["scheduler"]["service"]["type"] == "ClusterIP"
    for role in "scheduler", "worker":
        (container,) = manifest["spec"][role]["spec"]["containers"]
        assert container["image"] == profile.arguments["image"]
        assert container["resources"]["limits"] == {"cpu": "1", "memory": "4Gi"}


@pytest.mark.parametrize(
    ("manager", "message"),
    [("absent_package.Cluster", "needs a missing package"), ("distributed.SSHCluster", "`hosts`")],
)
def test_a_manager_that_cannot_start_is_blamed_on_the_profile(tmp_path, manager, message):
    (path := tmp_path / "profile.toml").write_text(f'class = "{manager}"')
    with (
        pytest.raises(ClusterError, match=message),
        connect(ClusterOptions(profile=str(path)), Progress(quiet=True)),
    ):
        pass
