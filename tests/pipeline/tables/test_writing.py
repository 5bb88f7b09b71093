import csv

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardfit.errors import InputError
from shardfit.tables.writing import check_writable, write_table

TABLE = pa.table({"test_id": ["00120", 'a,"b"'], "price": [12.5, 3.0]})


def test_quotes_only_where_needed(tmp_path):
    write_table(str(tmp_path / "new/out.csv"), [TABLE, TABLE.slice(0, 0), TABLE.slice(0, 1)])
    text = (tmp_path / "new/out.csv").read_text()
    assert text == 'test_id,price\n00120,12.5\n"a,""b""",3\n00120,12.5\n'


def test_parquet_and_urls(tmp_path):
    url = f"memory://{tmp_path.name}/out.parquet"
    write_table(url, [TABLE, TABLE])
    with fsspec.open(url) as stream:
        assert pq.read_table(stream) == pa.concat_tables([TABLE, TABLE])
    assert len(fsspec.filesystem("memory").ls(tmp_path.name)) == 1


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
def test_a_failure_keeps_the_old_file_and_leaves_nothing(tmp_path, name, failure):
    def tables():
        yield TABLE
        raise failure

    (tmp_path / name).write_text("old")
    with pytest.raises(failure):
        write_table(str(tmp_path / name), tables())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_formulas_stay_text_in_a_spreadsheet(tmp_path):
    table = pa.table({"=name": ["=SUM(A1)", "@x", "-2+3", "-2.5", "a=b"]})
    write_table(str(tmp_path / "out.csv"), [table], for_spreadsheet=True)
    lines = (tmp_path / "out.csv").read_text("utf-8-sig").split()
    assert lines == ["'=name", "'=SUM(A1)", "'@x", "'-2+3", "-2.5", "a=b"]


@pytest.mark.parametrize(
    ("name", "message"),
    [("out.xls", "End its name"), ("folder.csv", "is a folder"), ("file/out.csv", "not a folder")],
)
def test_bad_destinations(tmp_path, name, message):
    (tmp_path / "folder.csv").mkdir()
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=message):
        check_writable(str(tmp_path / name))


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.text('aé ",\t\r\n', max_size=5), min_size=1), st.integers(1, 2), st.booleans())
def test_the_csv_module_reads_back_whatever_is_written(cells, width, tabs):
    url = "memory://round_trip." + ("tsv" if tabs else "csv")
    write_table(url, [pa.table([cells] * width, ["a", "b"][:width])])
    with fsspec.open(url, "rt", encoding="utf-8", newline="") as stream:
        _, *rows = csv.reader(stream, delimiter="\t" if tabs else ",")
    assert rows == [[cell] * width for cell in cells]
