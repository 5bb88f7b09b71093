"""The files behind a path, folder, glob or URL."""

from dataclasses import dataclass

import fsspec
import xxhash

from shardfit.errors import InputError


@dataclass(frozen=True)
class SourceFile:
    """One file of a table. `name` is its address without credentials, for messages."""

    url: str
    size: int
    name: str


def find_files(data: str) -> list[SourceFile]:
    """The files of a table, sorted."""
    store, path = fsspec.core.url_to_fs(data)
    paths = store.find(path) if store.exists(path) else store.glob(path)
    if not paths:
        raise InputError(f"{data} does not exist.")
    return [SourceFile(found, store.size(found), found) for found in sorted(paths)]


def fingerprint(file: SourceFile) -> str:
    """A value that changes whenever the file's content does."""
    digest = xxhash.xxh3_128()
    with fsspec.open(file.url) as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
