from itertools import count

import pytest

from shardfit.tables.columns import Columns, ReadSettings
from shardfit.tables.reading import open_table
from shardfit.tables.sources import find_files


@pytest.fixture
def save(tmp_path):
    """Write text or bytes to a new file, and return it as a source."""
    numbers = count()

    def save(content, name="listings.csv"):
        path = tmp_path / str(next(numbers)) / name
        path.parent.mkdir()
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return find_files(str(path))[0]

    return save


@pytest.fixture
def read(save):
    """Read a file's content as a dict of lists, with None for NaN."""

    def read(content, columns: Columns, **settings):
        table = open_table(save(content), columns, ReadSettings(**settings)).read_all()
        return {
            name: [cell if cell == cell else None for cell in cells]
            for name, cells in table.to_pydict().items()
        }

    return read


@pytest.fixture
def small_blocks(monkeypatch):
    """Cut files into blocks of a few rows, so that a small one has many edges."""
    monkeypatch.setattr("shardfit.tables.formats.content.BATCH_BYTES", 256)
