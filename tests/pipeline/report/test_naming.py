import pyarrow as pa
import pytest
from pydantic import TypeAdapter

from shardfit.features.feature import Rows
from shardfit.features.registry import AnyFeature
from shardfit.report.naming import Sighting, name_columns
from shardfit.tables.values import TEXT

TABLE = pa.table(
    {
        "a": pa.array(["Café 64GB", "ЁЖ’s"], TEXT),
        "b": pa.array(["new", "new"], TEXT),
        "bag": [[{"item": "milk", "weight": 1.0}, {"item": "tea", "weight": -1.0}], []],
        "x": [1.0, 2.0],
    }
)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (
            {"kind": "words", "columns": ["a", "b"], "ngrams": [1, 2]},
            ["cafe", "64", "gb", "new", "ежs", "cafe 64", "64 gb", "gb new", "ежs new"],
        ),
        ({"kind": "words", "columns": "a", "letters": 3, "first": 2}, ["caf…", "64", "ежs…"]),
        ({"kind": "words", "columns": "b", "within": "b"}, ["new (where b = new)"]),
        ({"kind": "characters", "column": "b", "ngrams": [4, 5]}, ["␣new", "new␣", "␣new␣"]),
        (
            {"kind": "categories", "columns": ["a", ["b", "b"]], "min_rows": 2},
            ["a: any rare value", "b = new, b = new"],
        ),
        ({"kind": "bag", "column": "bag"}, ["milk", "tea"]),
        ({"kind": "bag", "column": "bag", "value": "returns"}, ["tea"]),
        ({"kind": "numbers", "columns": "x", "degree": 2}, ["x", "x × x"]),
    ],
)
def test_every_column_of_a_view_gets_its_name(settings, expected):
    defaults = {} if settings["kind"] == "numbers" else {"min_rows": 1}
    feature = TypeAdapter(AnyFeature).validate_python(defaults | settings)
    state = feature.finish(feature.summarise(Rows(TABLE)))
    view = feature.load(state)(Rows(TABLE))
    sightings = [
        Sighting(int(column), row, entry)
        for row in range(view.rows)
        for entry, column in enumerate(view.columns[view.starts[row] : view.starts[row + 1]])
    ]
    assert sorted(name_columns(feature, state, TABLE, sightings).values()) == sorted(expected)
