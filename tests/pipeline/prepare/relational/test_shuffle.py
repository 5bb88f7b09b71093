import numpy as np
import pyarrow as pa
import pytest

from shardfit.prepare.relational.shuffle import Shuffle, receive, sent_schema
from shardfit.storage.place import Place


@pytest.mark.parametrize(("columns", "files"), [(2, 10), (10_000, 4)], ids=["direct", "relayed"])
def test_receivers_get_their_rows_in_order(tmp_path, columns, files):
    place, receivers = Place.at(tmp_path / "sent"), np.random.default_rng(0).integers(1, 11, 90)
    table = pa.table({"row": np.arange(90), "bag": [[str(row)] * (row % 3) for row in range(90)]})
    shuffle = Shuffle(place, Place.at(tmp_path / "scratch"), 10, 11, columns)
    parts = [slice(first, first + 10) for first in range(0, 100, 10)]  # the last one is empty
    sizes = sum(shuffle.send(table[part], receivers[part], at) for at, part in enumerate(parts))

    assert shuffle.finish(None) == files
    assert sent_schema(place) == table.schema
    for receiver, size in enumerate(sizes):
        received = receive(receiver, place=place, senders=files)
        assert received == table.filter(receivers == receiver)
        assert len(received) == size
