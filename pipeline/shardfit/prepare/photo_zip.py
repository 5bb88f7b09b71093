"""A zip file of photos, with an index that is small enough to keep from task to task."""

import posixpath
import zlib
from collections.abc import Callable
from functools import lru_cache
from operator import attrgetter
from zipfile import BadZipFile, ZipFile, ZipInfo

import numpy as np
import xxhash

from shardfit.errors import InputError
from shardfit.storage.place import Place

_FIELDS = "header_offset", "compress_type", "compress_size", "file_size", "flag_bits", "CRC"


class PhotoZip:
    """Names count from the top of the zip file, or from the folder that holds all its photos."""

    def __init__(self, file: Place, is_photo: Callable[[str], bool]) -> None:
        try:
            self._archive = ZipFile(file.url if file.is_local else file.open())
        except BadZipFile:
            raise InputError(
                f"{file} is neither a folder of photos nor a whole zip file."
            ) from None
        photos = [
            entry
            for entry in self._archive.infolist()
            if is_photo(entry.filename) and "__MACOSX/" not in entry.filename
        ]
        folders = {posixpath.dirname(entry.filename).lstrip("/") for entry in photos}
        self._shared = posixpath.commonpath(folders or [""])
        hashes = np.array([_hash(entry.orig_filename) for entry in photos], np.uint64)
        order = np.argsort(hashes, kind="stable")
        fields = np.fromiter(map(attrgetter(*_FIELDS), photos), (np.int64, len(_FIELDS)))
        self._hashes, self._fields = hashes[order], fields[order]
        # As objects, the entries take ten times the memory.
        self._archive.filelist, self._archive.NameToInfo = [], {}

    def read(self, name: str, most_bytes: int) -> bytes | None:
        """None if there is no such photo, and nothing if its entry is damaged."""
        if (entry := self._find(name) or self._find(f"{self._shared}/{name}")) is None:
            return None
        try:
            with self._archive.open(entry) as file:
                return file.read(most_bytes)
        except (BadZipFile, zlib.error, EOFError, RuntimeError):
            return b""

    def _find(self, name: str) -> ZipInfo | None:
        """The last entry of this name, as in any reader of zip files."""
        wanted = np.uint64(_hash(name))
        at = self._hashes.searchsorted(wanted, side="right") - 1
        if at < 0 or self._hashes[at] != wanted:
            return None
        entry = ZipInfo(name)
        for field, value in zip(_FIELDS, self._fields[at].tolist(), strict=True):
            setattr(entry, field, value)
        return entry


@lru_cache(maxsize=8)
def open_zip(file: Place, is_photo: Callable[[str], bool], stamp: str, process: int) -> PhotoZip:
    """Once for each `process`, and again when the file's `stamp` changes."""
    return PhotoZip(file, is_photo)


def _hash(name: str) -> int:
    return xxhash.xxh3_64_intdigest(name.encode())
