"""Files at any fsspec URL: written atomically, and memory-mapped when read."""

import json
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import IO, Any, Self

import fsspec
import numpy as np
import pyarrow as pa
import xxhash
from fsspec.implementations.local import LocalFileSystem
from numpy.typing import NDArray

from shardfit.storage.local_copies import map_copy
from shardfit.storage.stores import open_store, store_checksum, store_errors
from shardfit_cluster.errors import without_credentials

Arrays = dict[str, NDArray[Any]]

# The names of a file that `Place.create` has not finished, and of `check_writable`'s probe. A
# hidden file's draft doesn't count: it is a lease's, whose holder may be alive.
_DRAFT = re.compile(r"(.*/)?\.([^./][^/]*\.[0-9a-f]{32}|[0-9a-f]{32}\.partial)")
_HASHING_THREADS = 4


@dataclass(frozen=True, repr=False)
class Place:
    """A file or folder, small enough to pass to a task in place of its contents."""

    url: str

    @classmethod
    def at(cls, location: str | os.PathLike[str]) -> Self:
        """The place at a user's path or URL, made absolute so that workers agree on it."""
        url = os.fspath(location)
        filesystem, path = open_store(url)
        return cls(path if isinstance(filesystem, LocalFileSystem) else url.rstrip("/"))

    def __truediv__(self, name: object) -> Self:
        return type(self)(f"{self.url}/{name}")

    def __repr__(self) -> str:
        return without_credentials(self.url)

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def parent(self) -> Self:
        return type(self)(self.url.rpartition("/")[0])

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    def _locate(self) -> tuple[Any, str]:
        # Other processes write here too, so a remembered listing would be stale.
        filesystem, path = fsspec.url_to_fs(self.url, use_listings_cache=False)
        return filesystem, path

    def reaching(self) -> AbstractContextManager[None]:
        """Tell a remote store's failure, such as missing credentials, as the user's to fix."""
        return nullcontext() if self.is_local else store_errors(self.url, "reach")

    def exists(self) -> bool:
        filesystem, path = self._locate()
        return bool(filesystem.exists(path))

    def is_file(self) -> bool:
        filesystem, path = self._locate()
        return bool(filesystem.isfile(path))

    def is_same_as(self, other: "Place") -> bool:
        if self.is_local and other.is_local and self.exists():
            return os.path.samefile(self.url, other.url)
        return self == other

    def children(self) -> list[Self]:
        filesystem, path = self._locate()
        with suppress(FileNotFoundError):
            found = (child.rstrip("/") for child in filesystem.ls(path, detail=False))
            return [self / child.rpartition("/")[2] for child in sorted(found) if child != path]
        return []

    def sizes(self) -> dict[str, int]:
        """The bytes of every file below this folder, by relative path."""
        return {name: details["size"] for name, details in self._files().items()}

    def checksum(self) -> str:
        with self.map() as mapped:
            return xxhash.xxh3_64_hexdigest(mapped.read_buffer())

    def stamps(self) -> dict[str, str]:
        """For every file below this folder, a value that changes when its content does.

        Remote files are not fetched for it: their store's own checksum serves, else their size.
        """
        files = self._files()
        if not self.is_local:
            return {name: str(store_checksum(each) or each["size"]) for name, each in files.items()}
        with ThreadPoolExecutor(_HASHING_THREADS) as threads:
            checksums = threads.map(Place.checksum, (self / name for name in files))
            return dict(zip(files, checksums, strict=True))

    def remove_drafts(self) -> None:
        """Remove the half-written files that killed processes left below this folder."""
        for name in filter(_DRAFT.fullmatch, self._files()):
            (self / name).remove()

    def _files(self) -> dict[str, dict[str, Any]]:
        filesystem, path = self._locate()
        found = filesystem.find(path, detail=True)
        return {file.removeprefix(f"{path}/"): found[file] for file in sorted(found)}

    def remove(self) -> None:
        filesystem, path = self._locate()
        with suppress(FileNotFoundError):
            filesystem.rm(path, recursive=True)

    def copy_to(self, target: "Place") -> None:
        filesystem, path = self._locate()
        with filesystem.open(path) as source, target.create() as file:
            shutil.copyfileobj(source, file, 8 << 20)

    @contextmanager
    def create(self) -> Iterator[IO[bytes]]:
        """Open a file that appears whole or not at all."""
        filesystem, path = self._locate()
        # Object stores have no folders, and asking for one would make a mistyped bucket.
        if not filesystem.async_impl:
            filesystem.makedirs(path.rpartition("/")[0], exist_ok=True)
        if not self.is_local:
            with filesystem.open(path, "wb", autocommit=False) as upload:
                yield upload
            upload.commit()
            return
        draft = self.parent / f".{self.name}.{uuid.uuid4().hex}"
        try:
            with open(draft.url, "wb") as file:
                yield file
            os.replace(draft.url, path)
        except OSError as error:
            if error.errno and not error.filename:
                error.filename = path
            raise
        finally:
            draft.remove()

    def map(self) -> pa.NativeFile:
        """The file in memory, for as long as anything read from it lives."""
        return pa.memory_map(self.url) if self.is_local else map_copy(*self._locate())

    def open(self) -> Any:
        """Open the file to read a small part of it."""
        filesystem, path = self._locate()
        return self.map() if self.is_local else filesystem.open(path, cache_type="none")

    def read_bytes(self) -> bytes:
        filesystem, path = self._locate()
        return bytes(filesystem.cat_file(path))

    def write_bytes(self, content: bytes) -> None:
        with self.create() as file:
            file.write(content)

    def read_json(self) -> Any:
        return json.loads(self.read_bytes())

    def write_json(self, value: object) -> None:
        self.write_bytes(json.dumps(value, indent=1, ensure_ascii=False).encode())

    def read_table(self) -> pa.Table:
        with self.map() as file:
            return pa.ipc.open_file(file).read_all()

    def write_table(self, table: pa.Table) -> None:
        self.write_parts([table], table.schema)

    def write_parts(self, parts: Iterable[pa.Table | pa.RecordBatch], schema: pa.Schema) -> None:
        # Unbuffered, each column of each batch would be a call into Python.
        with (
            self.create() as file,
            pa.output_stream(file, buffer_size=1 << 20) as stream,
            pa.ipc.new_file(stream, schema) as writer,
        ):
            for part in parts:
                writer.write(part)

    def read_arrays(self) -> Arrays:
        """Read-only arrays, as `write_arrays` stored them."""
        table = self.read_table()
        shapes = json.loads(table.schema.metadata[b"shapes"])
        return {
            name: table[name].chunk(0).values.to_numpy().reshape(shape)
            for name, shape in shapes.items()
        }

    def write_arrays(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Store numbers as an Arrow file of one row, which can be mapped and holds no code."""
        lists = {
            name: pa.LargeListArray.from_arrays([0, array.size], np.ravel(array))
            for name, array in arrays.items()
        }
        shapes = json.dumps({name: array.shape for name, array in arrays.items()})
        self.write_table(pa.table(lists, metadata={"shapes": shapes}))


def seal(content: dict[str, Any]) -> dict[str, Any]:
    """JSON values with their own checksum, by which `is_sealed` knows that they are unchanged."""
    rest = {key: value for key, value in content.items() if key != "seal"}
    return rest | {"seal": xxhash.xxh3_64_hexdigest(json.dumps(rest).encode())}


def is_sealed(content: Any) -> bool:
    return isinstance(content, dict) and content.get("seal") == seal(content)["seal"]


def nest(groups: Mapping[str, Arrays]) -> Arrays:
    """Put several owners' arrays under one set of names."""
    return {f"{owner}/{name}": a for owner, arrays in groups.items() for name, a in arrays.items()}


def unnest(arrays: Arrays) -> dict[str, Arrays]:
    groups: dict[str, Arrays] = {}
    for path, array in arrays.items():
        owner, _, name = path.partition("/")
        groups.setdefault(owner, {})[name] = array
    return groups
