import os
import pickle

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardfit.errors import InputError
from shardfit.tables.columns import Columns, ReadSettings
from shardfit.tables.ingest import Source
from shardfit.tables.sources import find_files, fingerprint
from shardfit_cluster.errors import without_credentials


def fill(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)


def rows_of(data, columns):
    source = Source.find(data, columns, ReadSettings())
    tables = (source.open(number).read_all() for number in range(len(source.files)))
    return [row for table in tables for row in table.to_pylist()]


def test_a_folder_or_glob_gives_its_tables_in_order(tmp_path, monkeypatch):
    clutter = ["_SUCCESS", ".a.csv", "~$a.xlsx", "README.txt", "_temporary/c.csv", "photos/1.jpg"]
    fill(tmp_path / "shop [1]", dict.fromkeys(["b.CSV", "a.csv", "old/c.tsv.gz", *clutter], "x"))
    monkeypatch.chdir(tmp_path)
    files = find_files("shop [1]")
    assert [file.name for file in files] == [
        f"shop [1]/{n}" for n in ("a.csv", "b.CSV", "old/c.tsv.gz")
    ]
    assert pickle.loads(pickle.dumps(files)) == files
    assert find_files("shop*/*.csv") == find_files("shop [1]/a.csv") == files[:1]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("none.csv", "does not exist"),
        ("*.csv", "no table"),
        (".", "no table"),
        ("nope://a", "reach"),
    ],
)
def test_missing_data(tmp_path, monkeypatch, data, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        find_files(data)


def test_files_may_differ_in_their_columns(tmp_path):
    fill(tmp_path, {"a.csv": "name,brand\nhat,Acme\n", "b.csv": "extra;NAME\n1;cap\n"})
    assert rows_of(str(tmp_path), Columns(text=("name", "brand"))) == [
        {"name": "hat", "brand": "Acme"},
        {"name": "cap", "brand": ""},
    ]
    with pytest.raises(InputError, match=r"no column 'brands'. Did you mean 'brand'"):
        rows_of(str(tmp_path), Columns(text=("brands",)))


def test_partition_folders_become_columns(tmp_path):
    table = pa.table({"day": ["1970-01-02", "1970-01-03"], "shop": ["a/b", None], "size": [1, 2]})
    pq.write_to_dataset(table, tmp_path, partition_cols=["day", "shop"])
    (tmp_path / "_SUCCESS").touch()
    columns = Columns(text=("shop",), numbers=("size",), dates=("day",))
    expected = [{"shop": "a/b", "size": 1, "day": 1}, {"shop": "", "size": 2, "day": 2}]
    assert rows_of(str(tmp_path), columns) == expected
    assert rows_of(f"{tmp_path}/day=*-03", columns) == expected[1:]
    assert rows_of(str(tmp_path), Columns(dates=("day",))) == [{"day": 1}, {"day": 2}]


def test_a_folder_at_a_url(tmp_path):
    url = f"memory://{tmp_path.name}"
    for name in ("a", "b"):
        fsspec.filesystem("memory").pipe_file(f"{url}/{name}.csv", f"name\n{name}\n".encode())
    for data in (url, f"{url}/", f"{url}/*.csv"):
        assert rows_of(data, Columns(text=("name",))) == [{"name": "a"}, {"name": "b"}]


def test_only_as_many_headers_are_checked_as_it_takes_to_find_the_columns(tmp_path):
    fill(tmp_path, {"a.csv": "name\nhat\n", "b.csv": "brand\nAcme\n", "c.csv": ""})
    source = Source.find(str(tmp_path), Columns(text=("name", "brand")), ReadSettings())
    with pytest.raises(InputError, match=r"c\.csv is empty"):
        source.open(2)


def test_a_remote_file_that_has_grown_is_read_whole(tmp_path):
    url, store = f"memory://{tmp_path.name}/a.csv", fsspec.filesystem("memory")
    store.pipe_file(url, b"name\na\n")
    source = Source.find(url, Columns(text=("name",)), ReadSettings())
    store.pipe_file(url, b"name\na\nb\n")
    assert source.open(0).read_all()["name"].to_pylist() == ["a", "b"]


def test_names_hold_no_credentials():
    assert without_credentials("sftp://me:p@ss@host/a.csv") == "sftp://host/a.csv"
    assert without_credentials("s3://key:se/cr/et@bucket/a.csv") == "s3://bucket/a.csv"
    assert without_credentials("http://host:80/me@x.csv") == "http://host:80/me@x.csv"
    assert (
        without_credentials("403 for 'https://host/a.csv?Signature=s'")
        == "403 for 'https://host/a.csv'"
    )


def test_a_fingerprint_follows_content_not_time(tmp_path):
    path = tmp_path / "a.csv"

    def after_writing(content, time):
        path.write_text(content)
        os.utime(path, (time, time))
        return fingerprint(find_files(str(path))[0])

    assert after_writing("a\n1\n", 1) == after_writing("a\n1\n", 2) != after_writing("a\n2\n", 2)
