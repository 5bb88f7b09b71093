import csv
import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from shardfit.errors import InputError
from shardfit.tables.columns import ID, TARGET, TARGET_TEXT, Columns, ReadSettings
from shardfit.tables.reading import column_names, line_of, open_table

COLUMNS = Columns(text=("name",), id=("train_id", "id"), target="price")
CLEAN = 'id,name,price\n00120,NA,5\n1234567890123456789,"red, soft\nhat",12.5\n3,None,7\n'
EXPECTED = {
    "name": ["NA", "red, soft\nhat", "None"],
    ID: ["00120", "1234567890123456789", "3"],
    TARGET_TEXT: ["5", "12.5", "7"],
    TARGET: [5, 12.5, 7],
}
ODD_CELLS = ["", " ", "a", "  é", 'a"', 'a""', '"a" a', ' "a" ', '"a, ""\n a"', '""']
seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)


def written(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def rewritten(**dialect):
    return written(csv.reader(io.StringIO(CLEAN)), **dialect)


SAME_TABLE = {
    "clean": CLEAN,
    "semicolons": rewritten(delimiter=";"),
    "tabs": rewritten(delimiter="\t"),
    "bars": rewritten(delimiter="|"),
    "all quoted": rewritten(quoting=csv.QUOTE_ALL),
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "Mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 without BOM": CLEAN.encode("utf-16-le"),
    "header's case and spaces": CLEAN.replace("id,name,price", " ID,Name ,PRICE"),
    "empty rows": CLEAN.replace("\n3,", "\n\n  \n,,\n3,") + ",,\n\n",
    "title": f'The "best listings\n\n{CLEAN}',
    "padded title": f"Listings,,\nExported,2026-01-31,\n,,\n{CLEAN}",
    "Excel's separator line": "sep=;\n" + rewritten(delimiter=";"),
    "space after delimiters": CLEAN.replace(",", ", ").replace(",  ", ", "),
    "unnamed index": written(
        [i or "", *row] for i, row in enumerate(csv.reader(io.StringIO(CLEAN)))
    ),
    "unnamed last column": rewritten(lineterminator=",\n"),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_a_table_reads_the_same_however_it_was_saved(read, form):
    assert read(SAME_TABLE[form], COLUMNS) == EXPECTED


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("Crème brûlée set, très élégant – “comme neuf”", "cp1252"),
        ("Продаю детскую коляску в хорошем состоянии", "cp1251"),
        ("Sprzedam łóżko dziecięce, używane, w świetnym stanie", "cp1250"),
        ("ほとんど使っていない子供用の自転車です", "cp932"),
        ("é", "utf-8"),
        ("+AGE-bcd +ZeVnLIqe- \x1b$B ~{<:Ky~}", "utf-8"),
        ('<meta charset="koi8-r"> é\u2028👩‍💻', "utf-8"),
    ],
)
def test_encodings(read, name, encoding):
    content = written([["name", "price"], [name, 5]]).encode(encoding)
    assert read(content, COLUMNS)["name"] == [name]


@seeded
@given(st.text(st.characters(codec="utf-8", exclude_characters="\r\0"), max_size=30))
def test_valid_utf8_is_never_misread(read, name):
    assert read(written([["name", "price"], [name, 5]]), COLUMNS, delimiter=",")["name"] == [name]


@pytest.mark.usefixtures("small_blocks")
def test_a_late_byte_of_another_encoding_names_its_line_and_the_setting(read):
    content = ("name,price\n" + "hat,5\n" * 100 + "café set,6\n").encode("cp1252")
    with pytest.raises(InputError, match=r"line 102: .*caf\\xe9.*encoding ="):
        read(content, COLUMNS)
    assert read(content, COLUMNS, encoding="cp1252")["name"][-1] == "café set"


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_text_that_looks_like_a_row_stays_in_its_row_at_every_block_edge(read, line_end):
    name = "nice\n99,5,fake"
    content = written([["id", "price", "name"], *([i, 5, name] for i in range(600))])
    table = read(content.replace("\n", line_end), COLUMNS)
    assert table["name"] == [name] * 600
    assert table[ID] == list(map(str, range(600)))


@pytest.mark.usefixtures("small_blocks")
def test_a_column_may_change_its_look_late(read):
    content = "brand,postcode\n" + ",94103\n" * 200 + "Acme,94103-2585\n"
    table = read(content, Columns(text=("brand", "postcode")))
    assert table["brand"] == [""] * 200 + ["Acme"]
    assert table["postcode"] == ["94103"] * 200 + ["94103-2585"]


def test_stray_quotes_are_text(read):
    content = 'id,name,price\n1,12" pizza,5\n2,"Best" pizza,6\n3,"a, ""b""",7\n4,9" by 9",8\n'
    assert read(content, COLUMNS)["name"] == ['12" pizza', '"Best" pizza', 'a, "b"', '9" by 9"']


@pytest.mark.parametrize("delimiter", [",", ", "])
def test_untidy_rows_are_left_to_arrow(read, monkeypatch, delimiter):
    monkeypatch.delattr("shardfit.tables.formats.delimited.DelimitedTable._split")
    content = 'id,name,price\n1,12" pizza,5\n,,\n2,"a\nb",6\n,,7\n'.replace(",", delimiter)
    assert read(content, Columns(text=("name",)))["name"] == ['12" pizza', "a\nb", ""]


BROKEN = {
    "too many fields": ("7,big, red,5", "8,cap,6", "has 3 fields but this row has 4"),
    "too few fields": ("7,5", "8,cap,6", "has 3 fields but this row has 2"),
    "unclosed quote": ('7,"big,5', "8,cap,6", "never closes"),
    "closed by an opening quote": ('7,"big,5', '8,"cap, red",6', "never closes"),
    "closed by an inch mark": ('7,"big,5', '8,cap 12",6', "whole rows, up to line 65"),
}


def broken_file(fault):
    bad, later, _ = BROKEN[fault]
    return (
        'id,name,price\n1,"two\nlines",5\n'
        + "2,hat,5\n" * 30
        + f"{bad}\n"
        + "3,hat,5\n" * 30
        + later
    )


@pytest.mark.parametrize("fault", BROKEN)
@pytest.mark.parametrize("blocks", ["one", "many"])
def test_a_broken_row_is_named_or_set_aside(request, save, read, fault, blocks):
    if blocks == "many":
        request.getfixturevalue("small_blocks")
    bad, _, reason = BROKEN[fault]
    with pytest.raises(InputError, match=rf"listings.csv, line 34: .*{reason}.*{bad}.*set_aside"):
        read(broken_file(fault), COLUMNS)

    file, lenient = save(broken_file(fault)), ReadSettings(bad_rows="set_aside")
    reader = open_table(file, COLUMNS, lenient)
    assert reader.read_all()[ID].to_pylist() == ["1", *"2" * 30, *"3" * 30, "8"]
    assert [(row.line, row.text) for row in reader.bad_rows] == [(34, bad)]
    assert [line_of(file, row, lenient) for row in (0, 1, 30, 31, 61)] == [2, 4, 33, 35, 65]


def test_the_quotes_setting_decides_doubtful_quotes(read):
    content = 'id,name,price\n1,"big,5\n2,cap 12",6\n'
    assert read(content, COLUMNS, quotes="trusted")["name"] == ["big,5\n2,cap 12"]
    assert read(content, COLUMNS, quotes="text")["name"] == ['"big', 'cap 12"']


def test_a_stray_quote_in_the_last_column_does_not_swallow_a_run_of_rows(read):
    content = 'id,price,name\n1,5,"big\n' + "2,5,hat\n" * 20 + '3,5,cap 12"\n'
    with pytest.raises(InputError, match=r"line 2: .*up to line 23"):
        read(content, COLUMNS)


def test_rows_that_are_all_wider_than_the_header_are_not_taken_for_it(read):
    with pytest.raises(InputError, match="line 2: the header has 3 fields but this row has 4"):
        read("id,name,price\n" + "1,big,red,5\n" * 5, COLUMNS)


@pytest.mark.parametrize("ending", ["", ",,\n\n"])
def test_a_row_of_totals_is_not_an_item(read, ending):
    with pytest.raises(InputError, match="line 6: the last row holds totals"):
        read(f"{CLEAN}Total,,24.5\n{ending}", COLUMNS)
    assert read(f"{CLEAN}4,Total,3\n{ending}", COLUMNS)["name"][-1] == "Total"


def test_header_faults(read):
    with pytest.raises(InputError, match=r"listings.csv has no column 'price'. .*'prices'"):
        read("name,prices\nhat,5\n", COLUMNS)
    with pytest.raises(InputError, match="columns 2 and 3 are each called 'price'"):
        read("name,price,price\nhat,5,6\n", COLUMNS)
    assert read("name,Price,price\nhat,5,6\n", COLUMNS)[TARGET] == [6]
    for empty in ("", "\n \n"):
        with pytest.raises(InputError, match="is empty"):
            read(empty, COLUMNS)


def test_header_line_overrides_the_search(read):
    content = "shop,Acme\nname,price\nhat,5\n"
    assert read(content, COLUMNS, header_line=2)["name"] == ["hat"]


def test_a_header_alone_is_a_table_of_no_rows(save, read):
    assert read("name,price", COLUMNS) == {"name": [], TARGET_TEXT: [], TARGET: []}
    assert column_names(save(" name,,price "), ReadSettings()) == ["name", "price"]


def test_one_column(read):
    assert read('name\nhat\n"a, b"\nc; d\n', Columns(text=("name",))) == {
        "name": ["hat", "a, b", "c; d"]
    }


@seeded
@pytest.mark.usefixtures("small_blocks")
@given(
    st.lists(st.tuples(*[st.text('ab é",;\t|\n', max_size=12)] * 2), max_size=40),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_whatever_the_csv_module_writes_is_read_back(read, pairs, delimiter, quoting):
    rows = [("a", "id", "b"), *((a, f"r{i}", b) for i, (a, b) in enumerate(pairs))]
    content = written(rows, delimiter=delimiter, quoting=quoting)
    table = read(content, Columns(text=("a", "b")), encoding="utf-8")
    assert list(zip(table["a"], table["b"], strict=True)) == pairs


@seeded
@pytest.mark.usefixtures("small_blocks")
@given(
    st.lists(
        st.sampled_from(["1,a,2\n", '1,"a', 'a",2\n', '"', '""', ",", "\n", " ", "a"]), max_size=150
    )
    | st.lists(st.tuples(*[st.sampled_from(ODD_CELLS)] * 3).map(",".join), max_size=40).map(
        lambda rows: [f"{row}\n" for row in rows]
    ),
    st.sampled_from(["a,b,c", "a, b, c"]),
    st.sampled_from(["checked", "checked", "text"]),
)
def test_on_any_text_the_fast_path_agrees_with_the_slow_and_no_line_is_lost(
    save, pieces, header, quotes
):
    body = "".join(pieces) + "\n"
    file = save(f"{header}\n{body}")
    lenient = ReadSettings(
        bad_rows="set_aside", delimiter=",", header_line=1, encoding="utf-8", quotes=quotes
    )

    def outcome():
        reader = open_table(file, Columns(text=("a", "b", "c")), lenient)
        return reader.read_all().to_pylist(), reader.bad_rows

    rows, bad_rows = outcome()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("shardfit.tables.formats.delimited.regular_rows", lambda *_: (b"", 0))
        assert outcome() == (rows, bad_rows)
    kept = [cell for row in rows for cell in row.values()] + [row.text for row in bad_rows]
    assert "".join(kept).count("a") == body.count("a")
