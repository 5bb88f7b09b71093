"""Folders and zip files of photos. A name from the data can't lead out of them."""

import os
import re
from collections.abc import Callable, Iterator
from functools import partial

import xxhash

from shardfit.prepare.photo_zip import open_zip
from shardfit.storage.place import Place

EXTENSIONS = ".jpg", ".jpeg", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff"
_MOST_BYTES = 64 * 2**20  # a longer file is cut short, and so counts as broken
# Parts of a name that a remote store would take as more than a path below the folder.
_LEADS_ELSEWHERE = re.compile(r"^/|(^|/)\.\.(/|$)|::|://|[?#%]")

Read = Callable[[str], bytes | None]


def open_photos(place: Place) -> Read:
    """A function from a photo's name to its bytes, or to None where there is no such photo."""
    if place.is_file():
        read: Read = partial(_read_zipped, place, str(stamp(place)))
    elif place.is_local:
        read = partial(_read_local, os.path.realpath(place.url))
    else:
        read = partial(_read_remote, place)
    return lambda name: read(name.replace("\\", "/")) if _is_photo(name) else None


def stamp(place: Place, extensions: tuple[str, ...] = EXTENSIONS) -> object:
    """A value that changes with a file, or with any such file in a folder. No photo is read."""
    if not place.is_local:
        if place.is_file():
            return place.parent.stamps()[place.name]
        return sorted(
            each for each in place.stamps().items() if each[0].lower().endswith(extensions)
        )
    if place.is_file():
        return _stamp_file(os.path.realpath(place.url))
    return sum(map(_stamp_file, _files_below(place.url, extensions)))


def _is_photo(name: str) -> bool:
    return name.lower().endswith(EXTENSIONS) and "\0" not in name


def _files_below(folder: str, extensions: tuple[str, ...]) -> Iterator[str]:
    if not os.access(folder, os.R_OK):
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from _files_below(entry.path, extensions)
            elif entry.is_symlink() or entry.name.lower().endswith(extensions):
                yield entry.path


def _stamp_file(path: str) -> int:
    # The change time catches a file that was replaced by one with its old modification time.
    status = os.lstat(path)
    facts = path, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return xxhash.xxh3_64_intdigest(repr(facts).encode())


def _read_local(folder: str, name: str) -> bytes | None:
    path = os.path.realpath(os.path.join(folder, name))
    if not (path.startswith(os.path.join(folder, "")) and _is_photo(path) and os.path.isfile(path)):
        return None
    try:
        with open(path, "rb") as file:
            return file.read(min(os.path.getsize(path), _MOST_BYTES))
    except PermissionError:
        return b""


def _read_remote(folder: Place, name: str) -> bytes | None:
    if _LEADS_ELSEWHERE.search(name):
        return None
    try:
        with (folder / name).open() as file:
            return bytes(file.read(_MOST_BYTES))
    except (FileNotFoundError, IsADirectoryError):
        return None


def _read_zipped(file: Place, stamp: str, name: str) -> bytes | None:
    # A forked process would share its parent's position in the file, so it opens its own.
    return open_zip(file, _is_photo, stamp, os.getpid()).read(name, _MOST_BYTES)
