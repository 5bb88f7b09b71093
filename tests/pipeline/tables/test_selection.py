import numpy as np
import pandas as pd
import pytest

import shardfit
from shardfit import job
from shardfit.recipes.file import read_recipe
from shardfit.storage.place import Place
from shardfit.tables.columns import ROW, Columns, ReadSettings
from shardfit.tables.ingest import Listing, Source, ingest, read_partition
from shardfit.tables.reading import open_raw
from shardfit.tables.selection import Selection

TABLE = pd.DataFrame(
    {
        "n": np.where(np.arange(400) % 7, np.arange(400), np.nan),
        "at": pd.date_range("2026-01-01", periods=400, freq="6h"),
        "shop": np.repeat(["a", " b", "b", "c"], 100),
    }
)


@pytest.fixture
def rows_read(tmp_path_factory):
    def rows_read(data, selection, size=2_000):
        source = Source.of(Listing.of(str(data)), Columns(("shop",)), ReadSettings(), selection)
        place = Place.at(tmp_path_factory.mktemp("ingested"))
        partitions = map(read_partition, ingest(source, place, size, None).items(place))
        return [row for table in partitions for row in table[ROW].to_pylist()]

    return rows_read


@pytest.mark.parametrize(
    ("where", "wanted", "most_scanned"),
    [
        ("n >= 350", TABLE.n >= 350, 50),
        ("n == 125", TABLE.n == 125, 50),
        ("n != 125", TABLE.n != 125, 400),
        ("shop == 'b'", TABLE.shop.str.strip() == "b", 200),
        ("at <= 2026-01-13", TABLE["at"] < "2026-01-14", 100),
        ("at == '2026-01-13'", TABLE["at"].dt.strftime("%m%d") == "0113", 100),
        ("at > 2026-04-01 06:00", TABLE["at"] > "2026-04-01 06:00", 50),
    ],
)
def test_a_condition_takes_the_same_rows_of_parquet_and_csv(
    rows_read, tmp_path, as_file, where, wanted, most_scanned
):
    TABLE.to_parquet(file := tmp_path / "t.parquet", row_group_size=50)
    selection, expected = Selection((where,)), np.flatnonzero(wanted).tolist()
    assert rows_read(file, selection) == rows_read(as_file(TABLE), selection) == expected
    table = open_raw(Listing.of(str(file)).files[0], ReadSettings())
    table.skip_unless(selection.conditions)
    assert sum(batch.rows for batch in table.batches([0], print)) <= most_scanned


def test_a_folder_that_fails_the_condition_is_never_opened(rows_read, tmp_path):
    for day in ("2026-01-01", "2026-01-02"):
        (tmp_path / f"day={day}").mkdir()
    (tmp_path / "day=2026-01-01" / "0.parquet").write_bytes(b"PAR1 broken")
    TABLE.to_parquet(tmp_path / "day=2026-01-02" / "0.parquet")
    assert len(rows_read(tmp_path, Selection(("day > 2026-01-01",)))) == 400


def test_a_sample_follows_its_seed_and_keeps_a_key_s_rows_together(rows_read, as_file, tmp_path):
    TABLE.to_parquet(parquet := tmp_path / "t.parquet", row_group_size=30)
    chosen = rows_read(parquet, Selection(share=0.25))
    assert 70 < len(chosen) < 130
    assert chosen == rows_read(as_file(TABLE), Selection(share=0.25), size=10**6)
    assert chosen != rows_read(parquet, Selection(share=0.25, seed=1))
    visits = as_file(TABLE.assign(shop=np.arange(400) // 10))
    by_key = np.array(rows_read(visits, Selection(share=0.25, key="shop")))
    assert set(np.bincount(by_key // 10)) == {0, 10}


def test_the_selection_is_in_the_run_and_the_cache_key_but_not_in_predictions(
    train, classifieds, small_recipe, as_file, tmp_path, held_out
):
    frame = classifieds()
    file, options = as_file(frame), {"cache": tmp_path / "cache", "where": "category > 2"}
    whole = train(file, small_recipe, **options)
    part = train(file, small_recipe, sample=0.5, **options)
    assert whole.results.rows["used"] == (frame.category > 2).sum()
    assert part.results.rows["used"] == pytest.approx(whole.results.rows["used"] / 2, rel=0.2)
    assert "a sample of 50% of the rows where category > 2" in part.results.notes[0]
    assert read_recipe(f"{part.place}/recipe.toml").read.where == ("category > 2",)
    held = held_out(part)
    assert frame.title[held.row].tolist() == held.id.tolist()
    assert len(part.predict(file)) == len(frame)


def test_options_replace_the_recipe_s_validation_and_add_to_its_conditions(small_recipe):
    given = small_recipe | {"read": {"where": "a > 1"}, "refit": True}
    recipe = read_recipe(given, folds=4, refit=False, where=["b > 2"])
    assert (recipe.validation.folds, recipe.validation.holdout, recipe.refits) == (4, None, False)
    assert recipe.read.where == ("a > 1", "b > 2")


def test_a_file_that_arrives_late_is_left_out_of_a_resumed_run(
    client, classifieds, small_recipe, tmp_path, monkeypatch
):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    (data := tmp_path / "data").mkdir()
    classifieds(200).to_csv(data / "1.csv", index=False)
    options = {"recipe": small_recipe, "out": tmp_path / "run", "client": client, "quiet": True}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(job, "copy_out", interrupt)
        shardfit.train(data, **options)
    classifieds(50, seed=1).to_csv(data / "0.csv", index=False)
    results = shardfit.train(data, **options).results
    assert results.rows["read"] == 200
    assert "fit ridge" in results.reused
    assert "arrived after" in results.notes[0]
    assert not list((tmp_path / "run").glob(".*"))
