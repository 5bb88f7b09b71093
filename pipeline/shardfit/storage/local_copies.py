"""A process's bounded copies of remote files, so that each pass needn't fetch its blocks again."""

import shutil
import tempfile
import threading
from collections import OrderedDict
from typing import IO, Any

import numpy as np
import pyarrow as pa

_LIMIT = 4 * 10**9

# The files have no names, so the system takes them back however the process ends.
_copies: OrderedDict[tuple[str, str], tuple[IO[bytes], int]] = OrderedDict()
_lock = threading.Lock()


def map_copy(filesystem: Any, path: str) -> pa.NativeFile:
    """Map a copy of the file as it is now, dropping the least recently used to make room."""
    key = filesystem.unstrip_protocol(path), filesystem.ukey(path)
    with _lock:
        if key in _copies:
            _copies.move_to_end(key)
            return _map(_copies[key][0])
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    with filesystem.open(path, cache_type="none") as source:
        shutil.copyfileobj(source, copy, 32 << 20)
    copy.flush()
    with _lock:
        _copies[key] = copy, copy.tell()
        mapped = _map(copy)
        room = min(_LIMIT, shutil.disk_usage(tempfile.gettempdir()).free // 8)
        while sum(size for _, size in _copies.values()) > room:
            _copies.popitem(last=False)[1][0].close()
    return mapped


def _map(file: IO[bytes]) -> pa.NativeFile:
    return pa.BufferReader(pa.py_buffer(np.memmap(file, mode="r")))
