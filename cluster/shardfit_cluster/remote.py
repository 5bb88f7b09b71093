"""A client of the job's own on a cluster that is running, or that a profile's manager starts."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import dask.config
from dask.utils import parse_timedelta
from distributed import Client
from distributed.versions import VersionMismatchWarning

from shardfit_cluster.errors import ClusterError
from shardfit_cluster.job import scheduler_address
from shardfit_cluster.local import restoring_environment
from shardfit_cluster.options import ClusterOptions
from shardfit_cluster.profiles import Profile

_TLS_CURE = (
    "For tls://, give Dask's configuration the CA file and this client's certificate and key: "
    "distributed.comm.tls.ca-file, .client.cert and .client.key."
)


def wait_seconds(profile: Profile | None) -> float:
    """How long a job waits while it has no worker: by default, Dask's timeout for connecting."""
    if profile and profile.wait_seconds:
        return profile.wait_seconds
    return float(parse_timedelta(dask.config.get("distributed.comm.timeouts.connect")))


@contextmanager
def join_cluster(options: ClusterOptions, profile: Profile | None) -> Iterator[Client]:
    """Connect for the length of the block. Only a profile's cluster is stopped afterwards."""
    with ExitStack() as stack:
        if profile is not None:
            client = _open_client(stack.enter_context(_managed(profile, options.workers)))
        elif options.client is not None:
            theirs = options.client
            client = _open_client(scheduler_address(theirs), security=theirs.security)
        else:
            client = _open_client(str(options.scheduler).rstrip("/"))
        stack.callback(client.close)
        yield client


@contextmanager
def _managed(profile: Profile, workers: int | None) -> Iterator[Any]:
    with restoring_environment(), profile.start() as manager:
        # A profile without a size, such as a list of SSH hosts, is only capped by --workers.
        if profile.workers is not None:
            try:
                manager.scale(workers or profile.workers)
            except Exception as error:
                raise profile.refusal(error) from error
        yield manager


def _open_client(target: Any, **arguments: Any) -> Client:
    address = getattr(target, "scheduler_address", target)
    try:
        with warnings.catch_warnings():
            # The preflight reports the differences that matter, with their cure.
            warnings.simplefilter("ignore", VersionMismatchWarning)
            return Client(target, set_as_default=False, **arguments)
    except (OSError, TypeError, RuntimeError) as error:
        # Dask raises the last two when TLS is asked for without certificates, or the reverse.
        cure = _TLS_CURE if address.startswith("tls://") else "If it uses TLS, write tls://."
        raise ClusterError(
            f"Can't connect to the scheduler at {address} ({error.__cause__ or error}). Check "
            f"that it is running and that this machine can reach its port. {cure}"
        ) from error
