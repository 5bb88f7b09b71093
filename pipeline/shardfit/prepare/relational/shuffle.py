"""Moving rows between partitions through files, with one partition in memory at a time.

Each sender writes one file that has a record batch for each receiver, and a receiver gathers its
batch from every file. Rows keep their order.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
import pyarrow as pa

from shardfit.prepare.relational.keys import hash_keys
from shardfit.prepare.relational.look_up import part_of
from shardfit.storage.place import Place
from shardfit.tables.ingest import Ingested, read_partition
from shardfit.tables.values import as_array

if TYPE_CHECKING:
    from shardfit_cluster import Cluster

Result = TypeVar("Result")


def send(
    table: pa.Table, receivers: np.ndarray, count: int, place: Place, sender: int
) -> np.ndarray:
    """Store each row for its receiver, one of `count`, and return how many each gets."""
    sizes = np.bincount(receivers, minlength=count)
    rows = pa.record_batch([as_array(column) for column in table.columns], table.schema)
    # NumPy sorts narrow integers by radix.
    rows = rows.take(np.argsort(receivers.astype(np.min_scalar_type(count)), kind="stable"))
    with _file(place, sender).create() as stream, pa.ipc.new_file(stream, rows.schema) as out:
        for end, size in zip(np.cumsum(sizes), sizes, strict=True):
            out.write_batch(rows.slice(end - size, size))
    return sizes


def receive(receiver: int, *, place: Place, senders: int) -> pa.Table:
    batches = []
    for sender in range(senders):
        with _file(place, sender).open() as file:
            batches.append(pa.ipc.open_file(file).get_batch(receiver))
    return pa.table(pa.concat_batches(batches))


def sent_schema(place: Place) -> pa.Schema:
    with _file(place, 0).open() as file:
        return pa.ipc.open_file(file).schema


def _file(place: Place, sender: int) -> Place:
    return place / f"{sender}.arrow"


@dataclass(frozen=True)
class Partitions:
    """A stored table, worked on by a cluster or, without one, in this process."""

    read: Callable[[Any], pa.Table]
    items: Sequence[Any]
    cluster: "Cluster | None"

    @classmethod
    def of(cls, ingested: Ingested, place: Place, cluster: "Cluster | None") -> Self:
        return cls(read_partition, ingested.items(place), cluster)

    def __len__(self) -> int:
        return len(self.items)

    def each(self, name: str, work: Callable[[pa.Table, int], Result]) -> Iterator[Result]:
        """`work(table, partition number)` for each partition, in order."""
        task, items = partial(_on_item, read=self.read, work=work), list(enumerate(self.items))
        return self.cluster.stream(name, task, items) if self.cluster else map(task, items)

    def by_key(self, key: Sequence[str], place: Place) -> "Partitions":
        """The same rows in as many partitions, with those that share the key in one."""
        if not key or len(self) < 2:
            return self
        list(self.each("shuffle", partial(_send_by_key, key=key, count=len(self), place=place)))
        return self.received(place)

    def received(self, place: Place) -> "Partitions":
        """What these partitions have sent to each other."""
        read = partial(receive, place=place, senders=len(self))
        return Partitions(read, range(len(self)), self.cluster)


def _on_item(
    item: tuple[int, Any],
    *,
    read: Callable[[Any], pa.Table],
    work: Callable[[pa.Table, int], Result],
) -> Result:
    return work(read(item[1]), item[0])


def _send_by_key(
    table: pa.Table, partition: int, *, key: Sequence[str], count: int, place: Place
) -> None:
    send(table, part_of(hash_keys(table, key)[0], count), count, place, partition)
