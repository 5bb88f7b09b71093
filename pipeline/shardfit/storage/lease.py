"""Claims on a folder that end with the process that made them, on any kind of storage."""

import socket
import threading
import time
import uuid
from contextlib import suppress
from typing import Any, Self

import psutil

from shardfit.storage.place import Place

PREFIX = ".shardfit-lease-"
_RENEW_SECONDS = 10
_LAPSE_SECONDS = 60


class Lease:
    """A small file that says who is using a folder, and which of its entries.

    Object stores have no locks. A claim is instead written first and the others read after, so
    of two processes that claim at once, at least one sees the other.
    """

    def __init__(self, folder: Place) -> None:
        self.file = folder / f"{PREFIX}{uuid.uuid4().hex}"
        self._entries: list[str] = []
        self._writing = threading.Lock()
        self._ended = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)

    def __enter__(self) -> Self:
        with self.file.parent.reaching():
            self._write()
        self._renewer.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._ended.set()
        self._renewer.join()
        self.file.remove()

    def hold(self, entry: str) -> None:
        self._entries.append(entry)
        self._write()

    def others(self) -> list[dict[str, Any]]:
        """The other live claims on the folder. Lapsed ones are removed."""
        claims = []
        for file in self.file.parent.children():
            if file.name.startswith(PREFIX) and file != self.file:
                with suppress(FileNotFoundError):
                    claim = _read(file)
                    if claim and _is_live(claim):
                        claims.append(claim)
                    else:
                        file.remove()
        return claims

    def held_by_anyone(self) -> set[str]:
        return {*self._entries, *(entry for claim in self.others() for entry in claim["entries"])}

    def _write(self) -> None:
        process = psutil.Process()
        holder = {"host": socket.gethostname(), "pid": process.pid, "born": process.create_time()}
        with self._writing:
            self.file.write_json(holder | {"renewed": time.time(), "entries": self._entries})

    def _keep_renewing(self) -> None:
        while not self._ended.wait(_RENEW_SECONDS):
            # The job's own writes report a storage fault; the next renewal may well succeed.
            with suppress(Exception):
                self._write()


def _read(file: Place) -> Any:
    # A claim is written atomically, so only a crash of its machine leaves it unreadable.
    with suppress(ValueError):
        return file.read_json()
    return None


def _is_live(claim: dict[str, Any]) -> bool:
    if claim["host"] != socket.gethostname():
        return bool(time.time() - claim["renewed"] < _LAPSE_SECONDS)
    try:
        process = psutil.Process(claim["pid"])
        same_process = abs(process.create_time() - claim["born"]) < 2
        return bool(same_process and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False
