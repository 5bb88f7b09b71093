"""The relational steps and the bag feature, against pandas and scikit-learn."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.feature_extraction.text import TfidfTransformer

from shardfit.errors import InputError
from shardfit.features.bags import Bag
from shardfit.features.feature import Rows
from shardfit.features.sparse import side_by_side
from shardfit.prepare.relational.grouping import RollUp, WithinGroup
from shardfit.prepare.relational.join import JoinTable
from shardfit.prepare.relational.look_up import part_file, write_part
from shardfit.prepare.relational.unpivot import Unpivot
from shardfit.prepare.step import Context, clean
from shardfit.recipes.file import read_recipe
from shardfit.storage.place import Place

BY_BASKET = Context(key=("basket",))
AGGREGATES = {
    "count()": lambda lines: lines.size(),
    "count(item)": lambda lines: lines["item"].count(),
    "distinct(item)": lambda lines: lines["item"].nunique(),
    "first(item)": lambda lines: lines["item"].first().fillna(""),
    "sum(amount)": lambda lines: lines["amount"].sum(),
    "mean(amount)": lambda lines: lines["amount"].mean(),
    "deviation(amount)": lambda lines: lines["amount"].std(ddof=0),
    "min(amount)": lambda lines: lines["amount"].min(),
    "max(amount)": lambda lines: lines["amount"].max(),
}


def as_read(frame):
    """Text is blank where missing, and numbers are NaN."""
    return pa.table(
        {
            name: pa.array(cells.to_numpy())
            if cells.dtype == float
            else pa.array(cells.fillna("").tolist(), pa.large_string())
            for name, cells in frame.items()
        }
    )


@pytest.fixture
def lines():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "basket": random.integers(150, size=400).astype(str),
            "item": random.choice([*"abcdef", None], 400),
            "amount": random.choice([-2, -1, 0, 1, 2, 5, np.nan], 400),
        }
    )


@pytest.mark.parametrize("written", AGGREGATES)
def test_aggregates_agree_with_pandas(lines, written):
    expected = AGGREGATES[written](lines.groupby("basket", sort=False))
    roll_up = RollUp(step="roll_up", into={"x": written})
    within = WithinGroup(step="within_group", into={"x": written})

    rolled = clean(as_read(lines), [roll_up], BY_BASKET).to_pydict()
    spread = clean(as_read(lines), [within], BY_BASKET).to_pydict()

    assert rolled["basket"] == expected.index.tolist()
    assert rolled["x"] == pytest.approx(expected.tolist(), nan_ok=True)
    assert spread["x"] == pytest.approx(expected[lines["basket"]].tolist(), nan_ok=True)
    assert len(clean(as_read(lines.head(0)), [roll_up], BY_BASKET)) == 0


def test_keys_are_categories_and_blank_ones_form_no_group():
    table = as_read(pd.DataFrame({"basket": ["1", None, "1.0", None, "01"]}))
    step = WithinGroup(step="within_group", into={"size": "count()"})
    assert clean(table, [step], BY_BASKET)["size"].to_pylist() == [2, 1, 2, 1, 1]


def test_unpivot_makes_a_row_of_each_filled_slot_and_loses_no_row():
    wide = {"id": [*"xyz"], "p1": ["a", "NA", None], "p2": ["b", None, "c"]}
    wide |= {"n1": [1.0, np.nan, np.nan], "n2": [2.0, np.nan, np.nan]}
    step = Unpivot(
        step="unpivot", slots=[1, 2], text={"p": "p{}"}, numbers={"n": "n{}"}, blank=["NA"]
    )
    long = clean(as_read(pd.DataFrame(wide)), [step]).to_pydict()
    assert (long["id"], long["p"]) == ([*"xxyz"], ["a", "b", "", "c"])
    np.testing.assert_array_equal(long["n"], [1, 2, np.nan, np.nan])


def test_a_join_agrees_with_pandas_and_counts_what_it_misses(lines, tmp_path):
    side = lines.dropna().drop_duplicates(["basket", "item"]).iloc[::2].assign(note="found")
    folder, key = Place.at(tmp_path), ["basket", "item"]
    write_part(as_read(side), key, ["amount", "note"], part_file(folder, 0), "side")
    step = JoinTable(step="join_table", table="t", on=key, numbers="amount", text="note")
    context = Context(tables={"t": folder})

    joined = clean(as_read(lines[key]), [step], context)

    expected = lines[key].merge(side, how="left")
    np.testing.assert_array_equal(joined["amount"], expected["amount"])
    assert joined["note"].to_pylist() == expected["note"].fillna("").tolist()
    assert list(context.counts.values()) == [expected["note"].isna().sum()]


@pytest.mark.parametrize("scale", ["none", "log", "share", "tfidf"])
@pytest.mark.parametrize("value", ["presence", "count", "quantity", "returns"])
def test_bags_agree_with_a_pivot_table(lines, value, scale):
    roll_up = RollUp(step="roll_up", into={"bag": "bag(item, amount)"})
    rows = Rows(clean(as_read(lines), [roll_up], BY_BASKET))
    feature = Bag(kind="bag", column="bag", value=value, scale=scale, min_rows=1)

    found = side_by_side([feature.load(feature.finish(feature.summarise(rows)))(rows)]).toarray()

    signed = {"quantity": lines["amount"], "returns": -lines["amount"]}
    amounts = signed[value].clip(lower=0) if value in signed else 1.0
    sums = lines.assign(x=amounts).pivot_table("x", "basket", "item", "sum")
    sums = sums.reindex(lines["basket"].unique()).fillna(0).to_numpy()
    sums = np.sign(sums) if value == "presence" else sums
    expected = {
        "none": sums,
        "log": np.log1p(sums),
        "share": sums / sums.sum(axis=1, keepdims=True).clip(1e-9),
        "tfidf": TfidfTransformer(sublinear_tf=True).fit_transform(sums).toarray(),
    }[scale]
    # The columns come in another order, which the rows' inner products don't show.
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=1e-4)


ROLL_UP = {"step": "roll_up", "into": {"x": "count()"}}
JOIN = {"step": "join_table", "table": "side", "on": "k", "numbers": "x"}
SIDE = {"file": "side.csv", "key": "k"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"key": None, "clean": [ROLL_UP]}, r"clean\[1\]: This step needs key"),
        ({"clean": [ROLL_UP | {"into": {"y": "count()"}}]}, "roll_up leaves no column 'x'"),
        ({"clean": [ROLL_UP | {"into": {"x": "mean(cost)"}}]}, "'cost' is the target"),
        ({"clean": [ROLL_UP | {"into": {"x": "summ(a)"}}]}, "no aggregate 'summ'"),
        ({"clean": [ROLL_UP | {"into": {"x": "sum()"}}]}, "names 0 columns"),
        ({"clean": [ROLL_UP | {"into": {"x": "bag(a)"}}]}, "a step made it bag"),
        ({"clean": [{"step": "fill", "columns": "k", "value": "?"}]}, "'k' is the key"),
        ({"clean": [{"step": "unpivot", "slots": 1, "numbers": {"x": "x{}"}}]}, "with a roll_up"),
        ({"features": {"f": {"kind": "bag", "column": "x"}}}, "'x' is not a bag"),
        ({"clean": [JOIN]}, "There is no table 'side'"),
        ({"tables": {"side": SIDE}}, "No join_table step uses it"),
        ({"tables": {"side": SIDE}, "clean": [JOIN | {"on": ["k", "j"]}]}, "a column for each"),
        ({"tables": {"side": SIDE}, "clean": [JOIN | {"text": "cost"}]}, "'cost' is the target"),
        ({"tables": {"side": SIDE | {"clean": [JOIN]}}, "clean": [JOIN]}, "join each other"),
    ],
)
def test_a_recipe_that_cannot_work_is_refused(keys, message):
    recipe = {
        "target": "cost",
        "key": "k",
        "features": {"f": {"kind": "numbers", "columns": "x"}},
        "models": {"ridge": {"kind": "ridge", "inputs": ["f"]}},
    }
    with pytest.raises(InputError, match=message):
        read_recipe(recipe | keys)
