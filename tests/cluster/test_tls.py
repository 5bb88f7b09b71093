import dask
import pytest
from distributed import Security

from shardfit_cluster import ClusterError, ClusterOptions, Progress, connect
from tests.cluster.processes import scheduler, worker


def test_tls_follows_dasks_configuration_and_an_empty_cluster_times_out(tmp_path):
    made = Security.temporary()
    (certificate := tmp_path / "cert.pem").write_text(made.tls_ca_file)
    (key := tmp_path / "key.pem").write_text(made.tls_client_key)
    settings = {"distributed.comm.tls.ca-file": str(certificate)}
    for role in "scheduler", "worker", "client":
        settings[f"distributed.comm.tls.{role}.cert"] = str(certificate)
        settings[f"distributed.comm.tls.{role}.key"] = str(key)
    env = {
        f"DASK_{name.replace('.', '__').replace('-', '_').upper()}": value
        for name, value in settings.items()
    }

    def run(address, wait):
        with (
            dask.config.set({"distributed.comm.timeouts.connect": wait}),
            connect(ClusterOptions(scheduler=address), Progress(quiet=True)) as cluster,
        ):
            return cluster.workers[0].address[:6], cluster.map("abs", abs, [-1])

    with scheduler(tmp_path, "--protocol", "tls", "--no-dashboard", env=env) as address:
        with pytest.raises(ClusterError, match=r"distributed\.comm\.tls\.ca-file"):
            run(address, "1s")
        with dask.config.set(settings):
            with pytest.raises(ClusterError, match=r"no workers for 2 s.*dask worker tls://"):
                run(address, "2s")
            with worker(address, env=env):
                assert run(address, "60s") == ("tls://", [1])
