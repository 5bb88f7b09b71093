import tomllib

import numpy as np
import pandas as pd
import pytest

import shardfit
from shardfit import InputError
from shardfit.inference.roles import profile_column
from shardfit.recipes.file import read_recipe
from shardfit.tables import sampling
from shardfit.tables.columns import ReadSettings
from shardfit.tables.sources import find_files


@pytest.fixture
def init(as_file):
    """The recipe for a frame, and its comments as one line."""

    def init(frame, target="amount", **options):
        text = shardfit.init(as_file(frame), target=target, **options)
        comments = " ".join(line.lstrip("# ") for line in text.splitlines() if line[:1] == "#")
        return read_recipe(tomllib.loads(text)), comments

    return init


def sample_of(data):
    return sampling.sample_files(find_files(str(data)), ReadSettings())


def days(rows, seed=0):
    return pd.Timestamp("2026-01-01") + pd.to_timedelta(
        np.random.default_rng(seed).integers(0, 200, rows), "D"
    )


def test_roles_come_from_cells_and_not_from_names(classifieds, as_file):
    frame = classifieds().assign(
        a=days(600).strftime("%d %b %Y"),
        b=[f"{n}.JPG" for n in range(600)],
        c="",
        d="same",
        e=[f"${n % 90 * 37:,}" if n % 4 else "POA" for n in range(600)],
        f=range(600),
        h=[f"{1200 + n % 50},{n % 9 + 1}" for n in range(600)],
        g=[f"二手自行车出售{n}号" for n in range(600)],
    )
    table = sample_of(as_file(frame)).table
    roles = {name: profile_column(name, table[name]).role for name in table.column_names}
    assert roles == {
        "title": "id", "id": "text", "date": "text", "price": "path", "description": "category",
        "category": "number", "amount": "number", "a": "date", "b": "photo", "c": "unusable",
        "d": "unusable", "e": "number", "f": "id", "g": "text", "h": "number",
    }  # fmt: skip


def test_a_sample_is_bounded_and_reaches_the_last_file_and_row_group(tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", 300)
    monkeypatch.setattr(sampling, "_MOST_BYTES_READ", 300_000)
    for part in range(3):
        rows = pd.DataFrame({"n": range(part * 50_000, (part + 1) * 50_000)})
        rows.to_parquet(tmp_path / f"{part}.parquet", row_group_size=1_000)
    sample = sample_of(tmp_path)
    numbers = np.array(sample.table["n"].to_pylist(), int)
    assert len(numbers) == 300
    assert len(set(numbers // 15_000)) == 10
    assert sample.rows == pytest.approx(150_000, rel=0.3)


@pytest.mark.parametrize(
    ("draw", "metric", "keep"),
    [
        (lambda r: r.lognormal(4, 1, 600).round() * (r.random(600) > 0.1), "rmsle", ("y > 0",)),
        (lambda r: r.geometric(0.25, 600) - 1, "rmsle", ()),
        (lambda r: r.random(600) * (r.random(600) > 0.6), "rmse", ()),
        (lambda r: r.normal(0, 50, 600), "rmse", ()),
        (lambda r: r.integers(0, 2, 600), "log_loss", ()),
        (lambda r: r.choice(["a", "b", "c"], 600), "log_loss", ()),
    ],
    ids=["prices", "counts", "chances", "signed", "flags", "classes"],
)
def test_the_metric_and_the_meaning_of_zero(init, classifieds, draw, metric, keep):
    recipe, _ = init(classifieds().assign(y=draw(np.random.default_rng(5))), "y")
    assert (recipe.metric, recipe.keep) == (metric, keep)


@pytest.mark.parametrize(
    "leak",
    [
        lambda f: f.amount * 0.1,
        lambda f: pd.qcut(f.amount, 10, labels=list("abcdefghij")),
        lambda f: (f.amount / f.category).round(3),
        lambda f: [f"yours for only ${amount:,.0f}, {n} left" for n, amount in enumerate(f.amount)],
    ],
    ids=["fee", "band", "per unit", "in text"],
)
def test_a_leak_is_left_out_unless_it_is_asked_for(init, classifieds, leak):
    frame = classifieds().assign(x=leak)
    recipe, comments = init(frame)
    assert "'x' looks like a leak" in comments
    assert set(recipe.columns("predict").required) == set(frame) - {"x", "amount", "title"}
    assert "x" in init(frame, use="x")[0].columns("predict").required


@pytest.mark.parametrize("spell", [lambda n: f"u{n:x}7", int], ids=["codes", "numbers"])
def test_a_key_of_related_rows_groups_the_folds(init, classifieds, spell):
    frame, random = classifieds(), np.random.default_rng(1)
    sellers = random.integers(0, 150, 600)
    frame["x"] = [spell(seller) for seller in sellers]
    assert init(frame)[0].validation.group is None
    frame["amount"] *= random.lognormal(0, 2, 150)[sellers]
    recipe, comments = init(frame)
    assert recipe.validation.group == "x"
    assert "'x' looks like a key" in comments


def test_one_date_means_validation_by_time_and_two_unrelated_a_warning(init, classifieds):
    frame = classifieds().assign(x=days(600))
    assert init(frame)[0].validation.time == "x"
    recipe, _ = init(frame, ignore="x")
    assert recipe.validation.time == "x"
    assert "x" not in recipe.columns("predict").required
    recipe, comments = init(frame.assign(z=days(600, seed=1)))
    assert recipe.validation.time is None
    assert "may flatter" in comments


def test_classes_written_as_numbers_are_told_from_quantities(init):
    random = np.random.default_rng(0)
    y, noise = random.integers(0, 30, 900), random.normal(size=(900, 6))
    classes = pd.DataFrame(random.normal(size=(30, 6))[y] + noise / 2).add_prefix("x")
    recipe, comments = init(classes.assign(amount=y))
    assert recipe.metric == "log_loss"
    assert "give --metric rmse" in comments
    recipe, comments = init(classes.assign(amount=y * 7 - 50))
    assert recipe.metric == "rmse"
    assert "no more alike" in comments
    customers = random.normal(size=(60, 6))[y + 30 * (np.arange(900) % 2)]
    for inputs in (noise, customers, noise + y[:, None] / 5, noise + 5 * (y[:, None] == 0)):
        frame = pd.DataFrame(inputs).add_prefix("x").assign(amount=y)
        assert init(frame)[0].metric == "rmse"


def test_names_stay_text_in_the_recipe(init, classifieds):
    names = {
        "category": 'a"\nseed = 7\n#',
        "description": "[x]\\ é",
        "amount": "cost > 1",
        "id": "_row",
    }
    recipe, comments = init(classifieds().rename(columns=names), "cost > 1")
    assert recipe.seed == 0
    assert {names["category"], names["description"]} <= set(recipe.columns("predict").required)
    assert "'_row' (shardfit uses that name)" in comments


def test_gaps_and_amounts_beside_their_kind_become_features(init, classifieds):
    amounts = np.random.default_rng(3).lognormal(3, 1, 600).round(2)
    frame = classifieds().assign(**{"a b": np.where(np.arange(600) % 5, amounts, np.nan)})
    numbers = init(frame)[0].features["numbers"].columns
    assert {"a b_missing", "a b_relative"} <= set(numbers)


def test_photos_are_found_in_a_folder_beside_the_table(init, classifieds, tmp_path):
    frame = classifieds(60).assign(x=[f"{n}.png" for n in range(60)])
    assert "its photos aren't beside the table" in init(frame)[1]
    (tmp_path / "shots").mkdir()
    (tmp_path / "shots" / "1.png").write_bytes(b"png")
    assert [step.folder for step in init(frame)[0].clean if step.step == "photos"] == [("shots",)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "amuont"}, "Did you mean 'amount'"),
        ({"ignore": "id,dtae"}, "Did you mean 'date'"),
        ({"ignore": "amount"}, "is the target"),
        ({"target": "title"}, "neither a number nor one of a few classes"),
        ({"ignore": "id,date,price,description,category"}, "no column to learn from"),
        ({"target": "price", "metric": "rmse"}, "rmse is for numbers"),
    ],
)
def test_what_cannot_work_is_named(init, classifieds, options, message):
    with pytest.raises(InputError, match=message):
        init(classifieds(100), **options)


def test_the_command_writes_a_recipe_but_never_over_a_file(command, classifieds, as_file, tmp_path):
    arguments = "init", as_file(classifieds(100)), "--target", "amount"
    assert command(*arguments, "--out", tmp_path / "r.toml").status == 0
    assert command(*arguments).out == (tmp_path / "r.toml").read_text()
    assert "exists already" in command(*arguments, "--out", tmp_path / "r.toml").message


def test_a_key_that_hardly_repeats_in_a_thin_sample_is_no_id(init, monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", 6_000)
    random, rows = np.random.default_rng(0), 200_000
    seller = random.integers(rows // 3, size=rows)
    frame = pd.DataFrame({"seller": seller, "ad": random.permutation(rows)}).map("u{}".format)
    frame = frame.assign(amount=np.sin(seller) + random.normal(size=rows))
    recipe, _ = init(pd.concat([frame, frame[: rows // 20]]))

    assert recipe.id == ("ad",)
    assert recipe.features["keys"].reads.keys() == {"seller"}
    assert "keys" in recipe.models["ridge"].inputs
    assert "keys" not in recipe.models["nets"].inputs
