"""Stages' results, named by a hash of all that made them and published atomically.

A stage is built in a folder of its own, and counts only once its receipt is there. This one
mechanism gives reuse between runs and resuming after a crash.
"""

import math
import os
import re
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Generic, TypeVar

import xxhash
from pydantic import TypeAdapter
from pydantic_core import to_json

from shardfit.storage.lease import Lease
from shardfit.storage.place import Place, is_sealed, seal
from shardfit_cluster import Progress

Facts = TypeVar("Facts")

_DEFAULT_NAME = ".shardfit-cache"
_RECEIPT = "receipt.json"
_ENTRY = re.compile(r"[\w-]+\.[0-9a-f]{32}\.[0-9a-f]{8}")


def cache_place(chosen: str | os.PathLike[str] | None, run: Place) -> Place:
    return run.parent / _DEFAULT_NAME if chosen is None else Place.at(chosen)


def key_of(*inputs: object) -> str:
    """A name for whatever this version of the code makes from these inputs."""
    return xxhash.xxh3_128_hexdigest(to_json([_code_digest(), *inputs]))


@cache
def _code_digest() -> str:
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return xxhash.xxh3_128_hexdigest(b"".join(file.read_bytes() for file in files))


@dataclass(frozen=True)
class Stored(Generic[Facts]):
    """A stage's files, and what it found out."""

    key: str
    place: Place
    facts: Facts


class Cache:
    """A folder of stages that any number of jobs may share."""

    def __init__(self, place: Place, lease: Lease, progress: Progress) -> None:
        self.place = place
        self.reused: list[str] = []
        self._lease = lease
        self._progress = progress

    def stage(
        self,
        name: str,
        key: str,
        facts_type: type[Facts],
        build: Callable[[Place], Facts],
        rows: int | None = None,
        will_do: Callable[[Facts], bool] = lambda facts: True,
    ) -> Stored[Facts]:
        """The stage's stored result, made first by `build(folder)` if none will do."""
        adapter = TypeAdapter(facts_type)
        prefix = f"{name.split()[0]}.{key}."
        for place in self._entries():
            receipt = place.name.startswith(prefix) and self._take(name, place)
            if receipt and will_do(facts := adapter.validate_python(receipt["facts"])):
                self.reused.append(name)
                self._progress.reused(name)
                return Stored(key, place, facts)
        place = self._new_entry(prefix)
        with self._progress.stage(name, rows), _removed_on_failure(place):
            facts = build(place)
            place.remove_drafts()
            contents = {"stamps": place.stamps(), "bytes": sum(place.sizes().values())}
            _write_receipt(place, {"facts": adapter.dump_python(facts, mode="json")} | contents)
        return Stored(key, place, facts)

    @contextmanager
    def scratch(self) -> Iterator[Place]:
        """A folder that the workers share until the block ends."""
        place = self._new_entry(f"scratch.{uuid.uuid4().hex}.")
        try:
            yield place
        finally:
            _discard(place)

    def size(self) -> int:
        """The bytes of the finished stages."""
        return sum(_read_receipt(place).get("bytes", 0) for place in self._entries())

    def trim(self, limit: float) -> None:
        """Drop what crashed jobs left, then the stages unused for longest, down to `limit` bytes.

        What a running job holds always stays.
        """
        receipts = {place: _read_receipt(place) for place in self._entries()}
        sizes = {place: receipt.get("bytes", 0) for place, receipt in receipts.items()}
        total = sum(sizes.values())
        held = self._lease.held_by_anyone()
        for place in sorted(receipts, key=lambda place: receipts[place].get("used", 0)):
            unwanted = total > limit or not receipts[place]
            if unwanted and place.name not in held and self._evict(place):
                total -= sizes[place]

    def _entries(self) -> list[Place]:
        return [place for place in self.place.children() if _ENTRY.fullmatch(place.name)]

    def _new_entry(self, prefix: str) -> Place:
        place = self.place / f"{prefix}{uuid.uuid4().hex[:8]}"
        self._lease.hold(place.name)
        return place

    def _take(self, name: str, place: Place) -> dict[str, Any]:
        """Hold a stage and return its receipt, if it is finished and still whole."""
        self._lease.hold(place.name)
        receipt = _read_receipt(place)
        if not receipt:
            return {}
        if not receipt["stamps"].items() <= place.stamps().items():
            self._progress.note(f"{name}: its copy in the cache is damaged, so it is made again")
            (place / _RECEIPT).remove()
            return {}
        _write_receipt(place, receipt)
        return receipt

    def _evict(self, place: Place) -> bool:
        # A job holds a stage and then reads its receipt. Doing the reverse here means that it
        # either finds no receipt or is seen to hold the stage.
        receipt = _read_receipt(place)
        (place / _RECEIPT).remove()
        if place.name not in self._lease.held_by_anyone():
            _discard(place)
            return True
        if receipt:
            (place / _RECEIPT).write_json(receipt)
        return False


@contextmanager
def open_cache(place: Place, limit: int | None, progress: Progress) -> Iterator[Cache]:
    """Use a cache for one job, and leave it within `limit` bytes if that is given."""
    with Lease(place) as lease:
        opened = Cache(place, lease, progress)
        opened.trim(math.inf)
        yield opened
    # Not after a failure, so that the job can resume however large its stages are.
    if limit is not None:
        with Lease(place) as lease:
            Cache(place, lease, progress).trim(limit)


def _read_receipt(place: Place) -> dict[str, Any]:
    with suppress(FileNotFoundError, NotADirectoryError, ValueError):
        if is_sealed(receipt := (place / _RECEIPT).read_json()):
            return dict(receipt)
    return {}


def _write_receipt(place: Place, receipt: dict[str, Any]) -> None:
    (place / _RECEIPT).write_json(seal(receipt | {"used": time.time()}))


def _discard(place: Place) -> None:
    # A cancelled task may still be writing here. The next trim takes whatever is left.
    with suppress(OSError):
        place.remove()


@contextmanager
def _removed_on_failure(place: Place) -> Iterator[None]:
    try:
        yield
    except BaseException:
        _discard(place)
        raise
