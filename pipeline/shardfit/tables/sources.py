"""The files behind a path, folder, glob or URL."""

import io
import os
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import PurePosixPath
from typing import IO, Any, TypeVar
from urllib.parse import unquote

import xxhash

from shardfit.errors import InputError
from shardfit.storage.stores import is_local, open_store, store_checksum, store_errors
from shardfit.tables.limits import BATCH_BYTES, MEGABYTE
from shardfit_cluster.errors import without_credentials

Result = TypeVar("Result")

_TABLE_SUFFIXES = {".csv", ".tsv", ".parquet", ".pq", ".jsonl", ".ndjson", ".xlsx"}
_POSSIBLE_SUFFIXES = {"", ".txt", ".tab", ".psv", ".dat", ".json"}
_PACKING_SUFFIX = re.compile(r"\.(gz|bz2|xz|zip)$")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_REQUESTS_AT_ONCE = 16


@dataclass(frozen=True)
class SourceFile:
    """One file of a table.

    `name` is its address without credentials, for messages. `partitions` holds the columns that
    its folders give it, as `day=2026-01-31/` does. `digest` is the fingerprint of a file that
    was written from a dataframe. `content` is that of a file that was `fetched`.
    """

    url: str = field(repr=False)
    size: int
    name: str
    partitions: tuple[tuple[str, str], ...] = ()
    digest: str | None = None
    content: bytes | None = field(default=None, repr=False)

    @property
    def is_local(self) -> bool:
        return os.path.isabs(self.url)

    @contextmanager
    def open(self, ahead: int = 4 * BATCH_BYTES) -> Iterator[IO[bytes]]:
        """A remote store sends so many bytes `ahead` of each read."""
        if self.content is not None:
            yield io.BytesIO(self.content)
            return
        with store_errors(self.url, "read"):
            if self.is_local:
                stream: IO[bytes] = open(self.url, "rb")  # noqa: SIM115
            else:
                store, path = open_store(self.url)
                stream = store.open(path, "rb", block_size=ahead)
        with stream:
            yield stream

    def fetched(self) -> "SourceFile":
        """With its content if it is small and remote, which then takes one request in all."""
        if self.is_local or self.content is not None or not 0 < self.size <= BATCH_BYTES:
            return self
        store, path = open_store(self.url)
        with store_errors(self.url, "read"):
            content = store.cat_file(path, start=0, end=self.size + 1)
        return replace(self, content=content) if len(content) == self.size else self


def for_each(work: Callable[[SourceFile], Result], files: Sequence[SourceFile]) -> Iterator[Result]:
    """In order. Work on remote files is mostly waiting, so several are taken at once."""
    if all(file.is_local for file in files):
        yield from map(work, files)
        return
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
        yield from threads.map(work, files)


def find_files(data: str) -> list[SourceFile]:
    """The files of a table, sorted. Hidden files and markers such as `_SUCCESS` are left out."""
    if not data:
        raise InputError("The data's path is empty. Give a file, folder, glob or URL.")
    store, path = open_store(data)
    with store_errors(data, "read"):
        if store.isfile(path):
            url = path if is_local(store) else data
            return [SourceFile(url, store.size(path) or 0, without_credentials(data))]
        if store.isdir(path):
            root, found = path, _tables_under(store, path)
        elif wildcard := re.search(r"[^/]*[*?\[]", path):
            root, found = path[: wildcard.start()], {}
            for match, details in store.glob(path, detail=True).items():
                is_folder = details["type"] == "directory"
                found |= _tables_under(store, match) if is_folder else {match: details}
        else:
            with suppress(FileNotFoundError):
                store.info(path)  # Unlike the tests above, this tells of a refusal or an outage.
            raise InputError(f"{without_credentials(data)} does not exist. Check the path.")
        files = []
        for match in sorted(match for match in found if not is_hidden(match.removeprefix(root))):
            url = match if is_local(store) else _sibling_url(store, data, path, match)
            size = store.size(match) if found[match].get("islink") else found[match]["size"]
            name = url if os.path.isabs(data) or not is_local(store) else os.path.relpath(match)
            files.append(SourceFile(url, size or 0, without_credentials(name), _partitions(match)))
    if not files:
        raise InputError(
            f"There is no table at {without_credentials(data)}. "
            "Point to CSV, TSV, Parquet, JSON Lines or xlsx files."
        )
    return files


def fingerprints(files: Sequence[SourceFile]) -> list[str]:
    """One request to S3 lists the checksums of a thousand files."""
    listed = {}
    if len(files) > _REQUESTS_AT_ONCE and files[0].url.startswith("s3://"):
        store, _ = open_store(files[0].url)
        folder = posixpath.commonpath([file.url.removeprefix("s3://") for file in files])
        with store_errors(files[0].url, "read"):
            listed = {f"s3://{key}": each for key, each in store.find(folder, detail=True).items()}
    return list(for_each(lambda file: fingerprint(file, listed.get(file.url)), files))


def fingerprint(file: SourceFile, details: dict[str, Any] | None = None) -> str:
    """A value that changes whenever the file's content does, whatever its size and time."""
    if file.digest:
        return file.digest
    digest = xxhash.xxh3_128(repr(file.partitions).encode())
    with store_errors(file.url, "read"):
        if not file.is_local:
            if details is None:
                store, path = open_store(file.url)
                details = store.info(path)
            if checksum := store_checksum(details):
                # An ETag tells versions of one object apart, but not one object from another.
                digest.update(f"{file.name} {details['size']} {checksum}".encode())
                return digest.hexdigest()
        with file.open() as stream:
            while block := stream.read(MEGABYTE):
                digest.update(block)
    return digest.hexdigest()


def is_hidden(relative_path: str) -> bool:
    """Whether a path is, or is under, something that tools leave beside the data."""
    return any(
        part.startswith((".", "~$")) or (part.startswith("_") and "=" not in part)
        for part in relative_path.split("/")
    )


def _tables_under(store: Any, folder: str) -> dict[str, Any]:
    """A folder's tables, but no run's. A `.txt` or a bare name counts only if nothing else does."""
    found = store.find(folder, detail=True)
    runs = tuple(path.removesuffix("run.json") for path in found if path.endswith("/run.json"))
    inner_runs = tuple(run for run in runs if len(run) > len(folder.rstrip("/")) + 1)
    suffixes = {
        path: PurePosixPath(_PACKING_SUFFIX.sub("", path.lower())).suffix
        for path in found
        if not is_hidden(path.removeprefix(folder)) and not path.startswith(inner_runs)
    }
    accepted = _TABLE_SUFFIXES if _TABLE_SUFFIXES & set(suffixes.values()) else _POSSIBLE_SUFFIXES
    return {path: found[path] for path, suffix in suffixes.items() if suffix in accepted}


def _sibling_url(store: Any, url: str, path: str, other_path: str) -> str:
    """`url` with another path, so that it keeps its host, credentials and chained stores."""
    if path and path in url:
        return re.sub(f"{re.escape(path)}/?(?=$|::|\\?)", lambda _: other_path, url, count=1)
    return str(store.unstrip_protocol(other_path))


def _partitions(path: str) -> tuple[tuple[str, str], ...]:
    folders = takewhile(lambda folder: "=" in folder, reversed(path.split("/")[:-1]))
    pairs = [folder.split("=", 1) for folder in folders][::-1]
    return tuple((unquote(key), "" if text == _HIVE_NULL else unquote(text)) for key, text in pairs)
