"""Cluster profiles: TOML files that name one of Dask's cluster managers and its arguments."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from shardfit_cluster.errors import ClusterError

_KEYS = {
    "class": (str, 'a dotted name such as "distributed.SSHCluster"'),
    "workers": (int, "a whole number from 1 up"),
    "wait_seconds": (int, "a whole number from 1 up"),
    "arguments": (dict, "a table"),
}
_LOCAL_CLASSES = {"distributed.LocalCluster", "dask.distributed.LocalCluster"}
_EXTRAS = {"asyncssh": "ssh", "dask_jobqueue": "slurm", "dask_kubernetes": "kubernetes"}


@dataclass(frozen=True)
class Profile:
    """A manager's class and arguments, the size to scale it to, and how long workers may take."""

    path: str
    manager: str
    arguments: dict[str, Any]
    workers: int | None
    wait_seconds: int | None

    @property
    def is_local(self) -> bool:
        return self.manager in _LOCAL_CLASSES

    def start(self) -> Any:
        """Start the cluster and return its manager."""
        try:
            return resolve_name(self.manager)(**self.arguments)
        except ImportError as error:
            missing = (error.name or self.manager).partition(".")[0]
            extra = _EXTRAS.get("asyncssh" if "asyncssh" in str(error) else missing)
            cure = f"Install shardfit's {extra!r} extra." if extra else "Install it."
            raise ClusterError(
                f"{self.path}: {self.manager} needs a missing package ({error}). {cure}"
            ) from error
        except Exception as error:
            raise self.refusal(error) from error

    def refusal(self, error: Exception) -> ClusterError:
        """Blame the profile: managers raise anything from TypeError to their transport's errors."""
        return ClusterError(
            f"{self.path}: {self.manager} did not start: {error} Check the profile's class and "
            "[arguments]."
        )


def read_profile(path: str) -> Profile:
    """Read and check a profile, without importing its manager."""
    try:
        table = tomllib.loads(Path(path).read_text(encoding="utf-8"))
    except OSError as error:
        raise ClusterError(
            f"Can't read the cluster profile {path}: {error.strerror}. "
            "Give a file such as conf/clusters/local.toml."
        ) from error
    except ValueError as error:
        raise ClusterError(f"{path} is not valid TOML: {error}.") from error
    for key, value in table.items():
        if key not in _KEYS:
            raise ClusterError(
                f"{path}: unknown key {key!r}. A profile has {', '.join(_KEYS)}; "
                "the manager's own settings go under [arguments]."
            )
        kind, description = _KEYS[key]
        if type(value) is not kind or (isinstance(value, int) and value < 1):
            raise ClusterError(f"{path}: {key} must be {description}, not {value!r}.")
    if "class" not in table:
        raise ClusterError(f"{path}: class is missing. It is {_KEYS['class'][1]}.")
    return Profile(
        str(path),
        table["class"],
        table.get("arguments", {}),
        table.get("workers"),
        table.get("wait_seconds"),
    )
