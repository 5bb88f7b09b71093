"""Moving rows between partitions through files, with one partition in memory at a time.

Each sender writes one file that has a record batch for each receiver, and a receiver gathers its
batch from every file. Rows keep their order.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil, isqrt
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
import pyarrow as pa

from shardfit.prepare.relational.keys import hash_keys
from shardfit.prepare.relational.look_up import in_order_of, part_of
from shardfit.storage.place import Place
from shardfit.tables.ingest import Ingested, read_partition
from shardfit.tables.values import as_array

if TYPE_CHECKING:
    from shardfit_cluster import Cluster

Result = TypeVar("Result")

_RECEIVER = "_receiver"
_COLUMNS_PER_BATCH = 50  # finding a batch in a file costs as much as reading this many columns
_COLUMNS_PER_COPY = 40_000  # and storing a partition once more, as much as this many


def send(
    table: pa.Table, receivers: np.ndarray, count: int, place: Place, sender: int
) -> np.ndarray:
    """Store each row for its receiver, one of `count`, and return how many each gets."""
    _file(place, sender).write_parts(_split(table, receivers, count), table.schema)
    return np.bincount(receivers, minlength=count)


def receive(receiver: int, *, place: Place, senders: int) -> pa.Table:
    return _gather(receiver, place, range(senders))


def _split(table: pa.Table, receivers: np.ndarray, count: int) -> Iterator[pa.RecordBatch]:
    order, sizes = in_order_of(receivers, count)
    rows = pa.record_batch([as_array(column) for column in table.columns], table.schema).take(order)
    return map(rows.slice, np.cumsum(sizes) - sizes, sizes)


def _gather(receiver: int, place: Place, senders: range) -> pa.Table:
    batches = []
    for sender in senders:
        with _file(place, sender).open() as file:
            batches.append(pa.ipc.open_file(file).get_batch(receiver))
    return pa.table(pa.concat_batches(batches))


def sent_schema(place: Place) -> pa.Schema:
    with _file(place, 0).open() as file:
        return pa.ipc.open_file(file).schema


def _file(place: Place, sender: int) -> Place:
    return place / f"{sender}.arrow"


@dataclass(frozen=True)
class Shuffle:
    """A batch for each pair of a sender and a receiver is work that grows as the rows' square.

    Where that would tell, rows go first to `scratch` in bundles for several receivers, and a relay
    for each group of senders sorts those out. Receivers get the same rows either way.
    """

    place: Place
    scratch: Place
    senders: int
    receivers: int
    columns: int

    def send(self, table: pa.Table, receivers: np.ndarray, sender: int) -> np.ndarray:
        if self._bundled == 1:
            return send(table, receivers, self.receivers, self.place, sender)
        bundles, within = np.divmod(receivers, self._bundled)
        table = table.append_column(_RECEIVER, pa.array(within, pa.int32()))
        send(table, bundles, ceil(self.receivers / self._bundled), self.scratch, sender)
        return np.bincount(receivers, minlength=self.receivers)

    def finish(self, cluster: "Cluster | None") -> int:
        """Once all have sent: deliver the rows, and return how many senders to receive from."""
        if self._bundled == 1:
            return self.senders
        relays = range(ceil(self.senders / self._bundled))
        return len(list(_stream("relay", self._relay, relays, cluster)))

    @property
    def _bundled(self) -> int:
        """The receivers of a bundle and the senders of a group, or 1 to send directly."""
        is_dear = self.receivers * (self.columns + _COLUMNS_PER_BATCH) > _COLUMNS_PER_COPY
        return isqrt(min(self.senders, self.receivers)) if is_dear else 1

    def _relay(self, relay: int) -> None:
        size = self._bundled
        senders = range(self.senders)[relay * size :][:size]

        def batches() -> Iterator[pa.RecordBatch]:
            for bundle in range(ceil(self.receivers / size)):
                table = _gather(bundle, self.scratch, senders)
                yield from _split(table.drop_columns(_RECEIVER), table[_RECEIVER].to_numpy(), size)

        schema = sent_schema(self.scratch)
        _file(self.place, relay).write_parts(batches(), schema.remove(len(schema) - 1))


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
        return _stream(name, task, items, self.cluster)

    def by_key(self, key: Sequence[str], place: Place, columns: int = 1) -> "Partitions":
        """The same rows in as many partitions, with those that share the key in one."""
        if not key or len(self) < 2:
            return self
        shuffle = Shuffle(place, place / "bundles", len(self), len(self), columns)
        list(self.each("shuffle", partial(_send_by_key, key=key, shuffle=shuffle)))
        return self.received(place, shuffle.finish(self.cluster))

    def received(self, place: Place, senders: int | None = None) -> "Partitions":
        """What these partitions have sent to each other."""
        read = partial(receive, place=place, senders=senders or len(self))
        return Partitions(read, range(len(self)), self.cluster)


def _stream(
    name: str, task: Callable[[Any], Result], items: Sequence[Any], cluster: "Cluster | None"
) -> Iterator[Result]:
    return cluster.stream(name, task, items) if cluster else map(task, items)


def _on_item(
    item: tuple[int, Any],
    *,
    read: Callable[[Any], pa.Table],
    work: Callable[[pa.Table, int], Result],
) -> Result:
    return work(read(item[1]), item[0])


def _send_by_key(table: pa.Table, partition: int, *, key: Sequence[str], shuffle: Shuffle) -> None:
    shuffle.send(table, part_of(hash_keys(table, key)[0], shuffle.receivers), partition)
