"""Cleaning steps, against what plain Python makes of each cell."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from pydantic import TypeAdapter, ValidationError

from shardfit.prepare.registry import AnyStep
from shardfit.prepare.step import clean

STEP = TypeAdapter(AnyStep)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)
columns = st.lists(st.text(st.sampled_from("ab/ \t\n\u2028\xa0é'") | st.characters(codec="utf-8")))


def apply(step, **cells):
    """The columns come sliced and in two chunks, as a partition's do."""

    def column(values):
        whole = pa.array(["before", *values], pa.large_string())
        return pa.chunked_array([whole.slice(1, 2), whole.slice(3)])

    table = pa.table({name: column(values) for name, values in cells.items()})
    return clean(table, [STEP.validate_python(step)]).to_pydict()


@seeded
@given(columns)
def test_fill(cells):
    filled = apply({"step": "fill", "columns": "a", "value": "none"}, a=cells)
    assert filled == {"a": [cell if cell.strip() else "none" for cell in cells]}


def test_placeholder_blanks_whole_cells_only():
    step = {"step": "placeholder", "columns": ["a", "b"], "values": ["n/a", "-"]}
    cleaned = apply(step, a=["n/a", "N/A", "n/a yet"], b=["-", "a-b", ""], c=["-"] * 3)
    assert cleaned == {"a": ["", "N/A", "n/a yet"], "b": ["", "a-b", ""], "c": ["-"] * 3}


@seeded
@given(columns, st.integers(1, 4), st.sampled_from(["/", "a/", "é"]))
def test_split(cells, depth, separator):
    names = [f"level {level}" for level in range(depth)]
    made = apply({"step": "split", "column": "a", "into": names, "separator": separator}, a=cells)
    levels = [cell.split(separator, depth - 1) + [""] * depth for cell in cells]
    assert made == {"a": cells} | {
        name: [row[at] for row in levels] for at, name in enumerate(names)
    }


@seeded
@given(columns)
def test_join(cells):
    step = {"step": "join", "columns": ["b", "a"], "into": "a", "separator": " | "}
    joined = apply(step, a=cells, b=cells[::-1])["a"]
    assert joined == [f"{b} | {a}" for a, b in zip(cells, cells[::-1], strict=True)]


@seeded
@given(columns)
def test_length(cells):
    step = {"step": "length", "column": "a", "into": "n"}
    assert apply(step, a=cells)["n"] == [len(cell) for cell in cells]
    assert apply(step | {"unit": "words"}, a=cells)["n"] == [len(cell.split()) for cell in cells]


def test_bands_count_the_edges_reached_and_keep_gaps():
    step = STEP.validate_python({"step": "bands", "column": "a", "edges": [1, 10], "into": "b"})
    banded = clean(pa.table({"a": [-5, 1, 9.9, 10, 1e9, np.nan]}), [step])
    assert_array_equal(banded["b"], [0, 1, 1, 2, 2, np.nan])


@pytest.mark.parametrize("edges", [[2, 1], [1, 1]])
def test_bands_need_rising_edges(edges):
    with pytest.raises(ValidationError, match="above the one before"):
        STEP.validate_python({"step": "bands", "column": "a", "edges": edges, "into": "b"})


def test_expand_contractions():
    expected = {
        "Won't fit, can’t return": "will not fit, can not return",
        "It's new and I'm sure they'll say we've": "It is new and I am sure they will say we have",
        "DOESN'T fit; you're told": "DOES not fit; you are told",
        "ain't broke, shan't fix": "is not broke, shall not fix",
        "men's 5' O'Reilly o'dell": "men's 5' O'Reilly o'dell",
        "plain": "plain",
        "": "",
    }
    step = {"step": "expand_contractions", "columns": "a"}
    assert apply(step, a=list(expected))["a"] == list(expected.values())
    assert apply(step, a=["no marks"]) == {"a": ["no marks"]}
    assert apply(step, a=[]) == {"a": []}


def test_the_default_stop_words_spare_negations():
    step = {"step": "remove_stop_words", "columns": "a"}
    cells = ["The coat (it) is not worn.", "", "a, the", "theatre"]
    assert apply(step, a=cells)["a"] == ["coat not worn.", "", "", "theatre"]


@seeded
@given(st.lists(st.lists(st.sampled_from(["и", "И,", "или", "кот", "(и)", " ", "\n"]))))
def test_remove_own_stop_words(rows):
    step = {"step": "remove_stop_words", "columns": "a", "words": "И"}
    kept = [" ".join(word for word in row if word in ("или", "кот")) for row in rows]
    assert apply(step, a=[" ".join(row) for row in rows])["a"] == kept
