import bz2
import gzip
import io
import json
import lzma
import random
import zipfile
from contextlib import suppress
from datetime import datetime

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardfit.errors import InputError
from shardfit.tables import limits
from shardfit.tables.columns import ID, TARGET, TARGET_TEXT, Columns, ReadSettings
from shardfit.tables.memory import from_memory
from shardfit.tables.reading import line_of, open_table

COLUMNS = Columns(text=("name", "size"), dates=("day",), id=("id",), target="price")
ROWS = [
    {"id": "00120", "name": "red\r\nhat", "size": 1.0, "day": datetime(1970, 1, 3), "price": 1.234},
    {"id": "7", "name": None, "size": None, "day": None, "price": None},
    {"id": "8", "name": "NA", "size": 2.5, "day": datetime(1970, 1, 1, 12), "price": 5.0},
]
CSV = (
    b'id,name,size,day,price\n00120,"red\r\nhat",1,1970-01-03,1.234\n'
    b"7,,,,\n8,NA,2.5,1970-01-01 12:00,5\n"
)
EXPECTED = {
    "name": ["red\nhat", "", "NA"],
    "size": ["1", "", "2.5"],
    "day": [2, None, 0.5],
    ID: ["00120", "7", "8"],
    TARGET_TEXT: ["1.234", "", "5"],
    TARGET: [1.234, None, 5],
}


def parquet(table, **options):
    pq.write_table(table, content := io.BytesIO(), **options)
    return content.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


JSON_LINES = "".join(json.dumps(row, default=str) + "\n" for row in ROWS).encode()
SHEET = [["Listings"], [], list(ROWS[0]), *(list(row.values()) for row in ROWS)]
FILES = {
    "csv": CSV,
    "gzip": gzip.compress(CSV),
    "bzip2": bz2.compress(CSV),
    "xz": lzma.compress(CSV),
    "zip": zipped({"export/a.csv": CSV, "__MACOSX/._a.csv": b"\0"}),
    "parquet": parquet(pa.Table.from_pylist(ROWS), row_group_size=2),
    "json lines": JSON_LINES,
    "gzip of json lines": gzip.compress(JSON_LINES),
    "xlsx": workbook(
        listings=[
            [str(c).replace("\r", "") if c == "red\r\nhat" else c for c in row] for row in SHEET
        ]
    ),
}
IN_MEMORY = {
    "dicts": ROWS,
    "columns": {name: [row[name] for row in ROWS] for name in ROWS[0]},
    "arrow": pa.Table.from_pylist(ROWS),
    "frame": pd.DataFrame(ROWS, index=[5, 5, 1]),
    "objects": pd.DataFrame(ROWS).astype(object),
    "nullable": pd.DataFrame(ROWS).convert_dtypes(),
    "nullable objects": pd.DataFrame(ROWS).convert_dtypes().astype(object),
    "categoricals": pd.DataFrame(ROWS).astype("category"),
}


@pytest.mark.parametrize("form", FILES)
def test_every_format_gives_the_same_table(read, form):
    assert read(FILES[form], COLUMNS) == EXPECTED


@pytest.mark.parametrize("form", IN_MEMORY)
def test_data_in_memory_gives_the_same_table_as_a_file(save, form):
    from_file = open_table(save(CSV), COLUMNS, ReadSettings()).read_all()
    table = from_memory(IN_MEMORY[form], COLUMNS, ReadSettings())
    assert table.schema == from_file.schema
    assert table.to_pandas().equals(from_file.to_pandas())


def test_one_dict_is_one_row_and_an_empty_list_is_none():
    assert from_memory(ROWS[0], COLUMNS, ReadSettings())[ID].to_pylist() == ["00120"]
    assert from_memory([], COLUMNS, ReadSettings()).num_rows == 0
    assert from_memory(ROWS, Columns(), ReadSettings()).num_rows == 3


def test_mixed_cells_keep_their_own_values(read):
    cells = [1234567890123456789, 1.234, "2,5", None, True, 10**400]
    rows = [{"a": cell, "b": cell} for cell in cells]
    columns = Columns(text=("a",), numbers=("b",))
    table = read("\n".join(map(json.dumps, rows)), columns)
    assert table["a"][:5] == ["1234567890123456789", "1.234", "2,5", "", "true"]
    assert table["b"] == [1234567890123456789.0, 1.234, 2.5, None, 1, None]
    frame = pd.DataFrame(rows, dtype=object)
    assert from_memory(frame, columns, ReadSettings())["a"].to_pylist() == table["a"]


@pytest.mark.parametrize(
    "cells",
    [
        ["a", None, float("nan")],
        ["a", 1.5],
        ["a", 1],
        ["a", "\ud800"],
        [1, None, 2**63 - 1],
        [1, 2**64],
        [1, 2.5, 1e-7, 1e22],
        [2**53 + 1, 2.5],
        [1, True],
        [None],
    ],
)
def test_many_objects_are_read_as_a_few_are(cells):
    for columns in (Columns(text=("a",)), Columns(numbers=("a",))):
        few, many = (from_memory({"a": cells * n}, columns, ReadSettings()) for n in (1, 60))
        assert many[: len(cells)].to_pandas().equals(few.to_pandas())


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"nmae": "hat"}, "no column 'name'. Did you mean 'nmae'"),
        ({"name": ["a"], "size": []}, "differ in length"),
        (["hat"], "type str"),
    ],
)
def test_unusable_data_in_memory(data, message):
    with pytest.raises(InputError, match=message):
        from_memory(data, COLUMNS, ReadSettings())


@pytest.mark.usefixtures("small_blocks")
def test_json_lines_may_add_a_key_late_and_name_their_bad_lines(save, read):
    content = '{"id": 1}\n' * 50 + '\n{"id": 2, "name": "hat"}\n'
    assert read(content, Columns(text=("name",)))["name"] == [""] * 50 + ["hat"]
    assert line_of(save(content), 50, ReadSettings()) == 52
    with pytest.raises(InputError, match="line 53: this is not one whole JSON object"):
        read(content + '{"id": 3, "na', Columns(text=("name",)))


def test_a_sheet_s_errors_are_counted_and_its_rows_keep_their_numbers(save):
    file = save(workbook(a=[[], [], [None, "n", "x"], [None, "a", "#DIV/0!"], [None, "#N/A", 2]]))
    reader = open_table(file, Columns(text=("n",), numbers=("x",)), ReadSettings())
    assert reader.read_all()["n"].to_pylist() == ["a", "#N/A"]
    assert reader.unreadable == {"x": 1}
    assert line_of(file, 1, ReadSettings()) == 5


def test_a_cell_in_a_sheet_s_far_corner_does_not_exhaust_memory(read):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "name", "x"
    book.save(content := io.BytesIO())
    with pytest.raises(InputError, match="far from the table"):
        read(content.getvalue(), Columns(text=("name",)))


def test_json_lines_keep_text_that_was_cut_inside_an_emoji(read):
    assert read('{"name": "hat \\ud83d"}\n', Columns(text=("name",)))["name"] == ["hat ?"]


def test_a_workbook_s_sheet_is_chosen_by_name(save, read):
    content = workbook(notes=[["Read me"]], taxes=[["tax", "rate"], ["VAT", 20]], listings=SHEET)
    assert read(content, COLUMNS, sheet="listings")[ID] == EXPECTED[ID]
    assert line_of(save(content), 1, ReadSettings(sheet="listings")) == 5
    with pytest.raises(InputError, match=r"sheet 'taxes' has no column 'name'.*set sheet"):
        read(content, COLUMNS)
    with pytest.raises(InputError, match="Did you mean 'listings'"):
        read(content, COLUMNS, sheet="listing")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (FILES["gzip"][:-12], "damaged or cut short"),
        (FILES["parquet"][:-12], "damaged or cut short"),
        (FILES["xlsx"][:-30], "damaged or cut short"),
        (zipped({"a.csv": CSV, "b.csv": CSV}), "2 files, not one: a.csv, b.csv"),
        (zipped({"a.xlsx": FILES["xlsx"]}), "Unpack it"),
        (b"\xd0\xcf\x11\xe0" + bytes(50), "old or password-protected"),
        (json.dumps(ROWS, default=str), "Save it as JSON Lines"),
    ],
    ids=range(7),
)
def test_unusable_files(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content, COLUMNS)


@pytest.mark.parametrize("form", FILES)
def test_a_corrupted_file_is_read_or_refused_but_never_crashes(read, form):
    chance = random.Random(0)
    for _ in range(40):
        content = bytearray(FILES[form])
        for _ in range(chance.randint(1, 3)):
            content[chance.randrange(len(content))] = chance.randrange(256)
        with suppress(InputError):
            read(bytes(content), COLUMNS)


def test_limits(read):
    name = Columns(text=("name",))
    cell = "x" * limits.MAX_CELL_BYTES
    assert read(f'id,name\n1,"a\n{cell[2:]}"\n', name)["name"] == [f"a\n{cell[2:]}"]
    with pytest.raises(InputError, match=r"line 3, column 'name': .* limit of 4 MB"):
        read(f"id,name\n1,a\n2,{cell}x\n", name)
    with pytest.raises(InputError, match="line 2 is over the limit of 16 MB"):
        read(f"id,name\n{cell * 5}", name)
    with pytest.raises(InputError, match="line 2: a quote opens and never closes"):
        read('id,name\n1,"a\n' + f"2,{cell[:5000]}\n" * 5000, name)
    with pytest.raises(InputError, match="more than 20,000 columns"):
        read("name," * (limits.MAX_COLUMNS + 5), name)


def test_a_file_that_unpacks_too_far_is_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "FREE_EXPANSION_BYTES", 10_000)
    rows = b"name\n" + b"hat\n" * 500_000
    packed = parquet(pa.table({"name": ["hat" * 500_000]}), compression="zstd")
    sheet = zipped({"xl/workbook.xml": rows})
    for content in (gzip.compress(rows), zipped({"a.csv": rows}), packed, sheet):
        with pytest.raises(InputError, match="unpacks to more than 200 times"):
            read(content, Columns(text=("name",)))


def test_repeated_text_in_parquet_comes_in_small_batches(save):
    names = pa.DictionaryArray.from_arrays([0] * 400, ["x" * 100_000])
    file = save(parquet(pa.table({"name": names}), store_schema=False))
    tables = list(open_table(file, Columns(text=("name",)), ReadSettings()))
    assert sum(table.num_rows for table in tables) == 400
    assert max(table.nbytes for table in tables) < 3 * limits.BATCH_BYTES
