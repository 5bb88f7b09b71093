import ipaddress
import json

import psutil
import pytest

import shardfit
from tests.cluster.processes import eventually, is_gone
from tests.pipeline.failures.processes import (
    LONG_TREES,
    has_checkpoint,
    shardfit_command,
)


def test_a_local_command_stays_on_loopback_keeps_its_folder_and_resumes_once_killed(
    listings, recipe_file, train, undisturbed, tmp_path
):
    out = tmp_path / "run"
    arguments = "train", listings.train, "--out", out, "--workers", 2, "--json", "--recipe"
    with shardfit_command(*arguments, recipe_file(**LONG_TREES)) as command:
        eventually(lambda: has_checkpoint(tmp_path) or command.poll() is not None)
        processes = [command, *command.children(recursive=True)]
        command.suspend()
        sockets = [each for process in processes for each in process.net_connections()]
        with pytest.raises(shardfit.InputError, match=f"Process {command.pid} on .* is writing"):
            train()
        command.kill()
        eventually(lambda: all(map(is_gone, processes)))

    hosts = [each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN]
    assert len(hosts) > 5
    assert [host for host in hosts if not ipaddress.ip_address(host).is_loopback] == []
    with pytest.raises(shardfit.InputError, match="is unfinished"):
        shardfit.load(out)

    with shardfit_command(*arguments, recipe_file(**LONG_TREES)) as command:
        output, log = command.communicate()

    assert command.returncode == 0, log
    results = json.loads(output)
    assert set(results["seconds"]) == {"fit trees", "blend", "save"}
    assert all(f"{stage}: reused from the cache" in log for stage in ("ingest", "fit ridge"))
    assert "got rank" not in log
    assert results["models"]["nets"]["score"] == pytest.approx(
        undisturbed.results.models["nets"].score, abs=1e-5
    )
    assert not [*out.rglob(".*"), *tmp_path.glob(".shardfit-cache/scratch.*")]
