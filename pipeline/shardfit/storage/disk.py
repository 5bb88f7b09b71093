"""A disk that is too small, full or forbidden, told as such."""

import errno
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from shardfit.errors import InputError
from shardfit.storage.cache import Cache

_DISK_PER_BYTE = 8
_REFUSALS = PermissionError, NotADirectoryError, FileExistsError


def make_room(cache: Cache, table_bytes: int) -> None:
    """Refuse a table whose stages won't fit on the cache's disk, even without older stages."""
    if not cache.place.is_local:
        return
    needed = _DISK_PER_BYTE * table_bytes
    shortfall = needed - shutil.disk_usage(cache.place.url).free
    if 0 < shortfall <= cache.size():
        cache.trim(cache.size() - shortfall)
    if (free := shutil.disk_usage(cache.place.url).free) < needed:
        raise InputError(
            f"Training needs about {needed / 1e6:,.0f} MB more in {cache.place}, and its disk has "
            f"{free / 1e6:,.0f} MB free. Make room, or put --cache on another disk."
        )


@contextmanager
def explaining_storage_faults() -> Iterator[None]:
    """Tell a full disk or a forbidden folder as what it is, wherever it was met."""
    try:
        yield
    except OSError as error:
        where = f" while writing {error.filename}" if error.filename else ""
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise InputError(
                f"The disk is full{where}. Make room and repeat the command: "
                "it goes on from the last finished stage."
            ) from error
        if isinstance(error, _REFUSALS) or error.errno == errno.EROFS:
            raise InputError(f"Storage refused the job: {error}.") from error
        raise
