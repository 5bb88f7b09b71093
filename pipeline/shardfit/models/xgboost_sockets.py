"""Keeping XGBoost quiet and on loopback, where its whole group is on this machine.

XGBoost has a setting for neither. Joining a group prints the worker's rank from C++, and leaves a
socket on all interfaces, over which anybody can make the process exit.
"""

import ipaddress
import os
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psutil
import xgboost.collective

_join = xgboost.collective.init
_STANDARD_ERROR = 2


def confine_to_loopback() -> None:
    """Call on a worker before it trains. xgboost.dask has no hook right after joining."""
    if sys.platform == "linux":
        xgboost.collective.init = _join_on_loopback


def _join_on_loopback(**arguments: Any) -> None:
    if not str(arguments.get("dmlc_tracker_uri")).startswith("127."):
        _join(**arguments)
        return
    before = _open_to_all()
    with _standard_error_dropped():
        _join(**arguments)
    for listener in _open_to_all() - before:
        # This ends the thread that waits there. Leaving the group still calls on that port.
        with socket.fromfd(listener.fd, listener.family, listener.type) as theirs:
            theirs.shutdown(socket.SHUT_RDWR)
        stand_in = socket.create_server(("127.0.0.1", listener.laddr.port))
        threading.Thread(target=_answer_once, args=[stand_in], daemon=True).start()


def _answer_once(listener: socket.socket) -> None:
    with listener, listener.accept()[0] as caller:
        caller.recv(1024)


def _open_to_all() -> set[Any]:
    return {
        each
        for each in psutil.Process().net_connections("tcp")
        if each.status == psutil.CONN_LISTEN and ipaddress.ip_address(each.laddr.ip).is_unspecified
    }


@contextmanager
def _standard_error_dropped() -> Iterator[None]:
    saved = os.dup(_STANDARD_ERROR)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), _STANDARD_ERROR)
        yield
    finally:
        os.dup2(saved, _STANDARD_ERROR)
        os.close(saved)
