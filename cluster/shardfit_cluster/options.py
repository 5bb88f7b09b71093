"""Which cluster a job runs on, and what it needs from that cluster."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from shardfit_cluster.errors import ClusterError
from shardfit_cluster.profiles import read_profile

if TYPE_CHECKING:
    from distributed import Client

_SIZE = re.compile(r"(\d+(?:\.\d+)?) ?[kMGT]i?B?", re.IGNORECASE)
_ADDRESS = re.compile(r"((tcp|tls)://)?[^\s/@]+:(?P<port>\d{1,5})/?")


@dataclass(frozen=True)
class ClusterOptions:
    """A local cluster by default; else a running `scheduler`, a `profile` file or a `client`.

    `workers` is how many to start, or the most to take from a running cluster. `memory_limit`
    is per worker, and only a local cluster's can be set here.
    """

    workers: int | None = None
    memory_limit: str | None = None
    scheduler: str | None = None
    profile: str | None = None
    client: "Client | None" = None

    def __post_init__(self) -> None:
        sources = {"--scheduler": self.scheduler, "--cluster": self.profile, "client": self.client}
        given = [name for name, value in sources.items() if value is not None]
        if len(given) > 1:
            raise ClusterError(f"{' and '.join(given)} each choose a cluster. Give only one.")
        if self.workers is not None and (type(self.workers) is not int or self.workers < 1):
            raise ClusterError(f"--workers must be a whole number from 1 up, not {self.workers!r}.")
        if self.scheduler is not None:
            _check_address(self.scheduler)
        if self.client is not None:
            _check_client(self.client)
        if self.profile is not None:
            read_profile(self.profile)
        if self.memory_limit is not None:
            _check_size(self.memory_limit)
            if not self.is_local:
                raise ClusterError(
                    f"--memory-limit sets the memory of local workers, so it can't go with "
                    f"{given[0]}. Set the limit where that cluster's workers are started."
                )

    @property
    def is_local(self) -> bool:
        """Whether the job starts its own workers on this machine, where they see its files."""
        if self.profile is not None:
            return read_profile(self.profile).is_local
        return self.scheduler is None and self.client is None


@dataclass(frozen=True)
class Needs:
    """What the preflight demands of every worker.

    `packages` are distributions that must have the client's version, on the scheduler too.
    `storage` are fsspec URLs of existing folders that workers must be able to read and write.
    """

    packages: Sequence[str] = ()
    memory_per_worker: int = 0
    storage: Sequence[str] = ()


def _check_size(size: str) -> None:
    match = _SIZE.fullmatch(str(size))
    if match is None or float(match[1]) == 0:
        raise ClusterError(f"--memory-limit must be a size such as 2GB or 1500MB, not {size!r}.")


def _check_address(address: str) -> None:
    match = _ADDRESS.fullmatch(address)
    if match is None or not 0 < int(match["port"]) < 2**16:
        raise ClusterError(
            f"--scheduler must look like tcp://HOST:8786 or tls://HOST:8786, not {address!r}."
        )


def _check_client(client: "Client") -> None:
    if getattr(client, "status", None) != "running":
        raise ClusterError(f"client must be a running distributed.Client, not {client!r}.")
