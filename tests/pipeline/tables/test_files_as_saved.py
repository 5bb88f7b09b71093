"""Awkward files, through training and predicting."""

import numpy as np
import pandas as pd
import pytest

from shardfit import InputError

LONG_ID = "9223372036854775807"


@pytest.fixture(scope="module")
def ads(classifieds):
    frame = classifieds(300).assign(description=np.tile([1, 2, 3], 100))
    frame["amount"] *= frame.description * 4
    frame.loc[:39, "price"] = np.tile(["NA", "None"], 20)
    frame.loc[:1, "title"] = ["00120", LONG_ID]
    frame.loc[2, "id"] = '12" pizza'
    frame.loc[3, "date"] = "mint\nA9,bike,worn,Home,1,2.5,100"
    return frame


@pytest.fixture(scope="module")
def run(train, ads, small_recipe):
    return train(ads, small_recipe)


def predictions(run, file):
    run.write_predictions(file, out := file.with_name("out.csv"), quiet=True)
    return pd.read_csv(out, dtype={"title": str})


def test_a_file_from_a_european_spreadsheet_trains_the_same_model(
    train, run, ads, small_recipe, tmp_path
):
    saved = ads.assign(
        amount=[f"{amount:,.0f},00 €".replace(",", ".", amount >= 1000) for amount in ads.amount]
    )
    saved.columns = [f" {name.upper()} " for name in saved.columns]
    text = saved.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
    (file := tmp_path / "export.csv").write_text(f"Our ads\r\n\r\n{text}\r\n", "utf-16", newline="")
    other = train(file, small_recipe)
    assert other.results.rows == run.results.rows
    np.testing.assert_allclose(other.predict(file), run.predict(ads), rtol=1e-5)


def test_ids_and_words_for_nothing_are_kept_as_written(run, ads, as_file):
    assert predictions(run, as_file(ads)).title.tolist() == ads.title.tolist()
    assert (
        run.predict(pd.concat([ads[:1].assign(price=p) for p in ("NA", "None", "")])).nunique() == 3
    )


def test_a_category_is_the_same_however_it_is_typed(run, ads, as_file):
    for cells in (ads.description.astype(float), ads.description.astype(str)):
        retyped = ads.assign(description=cells)
        np.testing.assert_allclose(run.predict(as_file(retyped)), run.predict(ads), rtol=1e-5)
    assert not np.allclose(run.predict(ads.assign(description=9)), run.predict(ads), rtol=0.05)


def test_mistyped_cells_are_counted_and_every_row_is_predicted(
    run, ads, as_file, command, tmp_path
):
    junk = ["abc", "1E+033", ""]
    file = as_file(ads[:3].assign(category=junk, description=junk))
    finished = command("predict", run.place, file, "--out", tmp_path / "p.csv")
    assert "1 values of 'category' could not be read" in finished.err
    assert np.isfinite(pd.read_csv(tmp_path / "p.csv").amount).sum() == 3


def test_columns_may_move_or_be_added_but_not_be_missing(run, ads, as_file):
    moved = as_file(ads[ads.columns[::-1]].assign(extra=1))
    np.testing.assert_allclose(run.predict(moved), run.predict(ads), rtol=1e-5)
    with pytest.raises(InputError, match="has no column 'category'"):
        run.predict(as_file(ads.drop(columns="category")))


def test_junk_targets_and_broken_rows_are_named_or_set_aside(train, small_recipe, tmp_path):
    rows = [f"A{n},lamp,worn,x,1,{n % 9},{n + 5}" for n in range(100)]
    rows[10:15] = [
        "B,lamp,worn,x,1,1,POA",
        "C,lamp,worn,x,1,1,",
        'D,lamp,worn,x,1,1,"$1,250"',
        "E,lamp,worn,x,1,1,7,extra",
        'F,"lamp,worn,x,1,1,7',
    ]
    file = tmp_path / "t.csv"
    file.write_text("\n".join(["title,id,date,price,description,category,amount", *rows]))
    with pytest.raises(InputError, match=r"t\.csv, line 15"):
        train(file, small_recipe)
    run = train(
        file, small_recipe | {"read": {"bad_rows": "set_aside"}, "validation": {"folds": 3}}
    )
    assert (run.results.rows["used"], run.results.rows["set_aside"]) == (96, 4)
    assert len(pd.read_csv(f"{run.place}/set-aside.csv")) == 4
    held = pd.read_parquet(f"{run.place}/predictions/blend")
    assert held.target[held.id == "D"].tolist() == [1250]


def test_emptied_partitions_late_text_and_fewer_held_out_rows_than_workers(
    train, classifieds, small_recipe
):
    frame = classifieds(300)
    frame.loc[:199, ["amount", "price"]] = 0, ""
    frame.loc[290:, "description"] = "94103-2585"
    changes = {"keep": "amount > 0", "sizes": {"partition_bytes": 8_000}}
    run = train(frame, small_recipe | changes | {"validation": {"holdout": 0.03}})
    assert run.results.rows["used"] == 100
    assert 0 < run.results.rows["held_out"] < 4
    assert np.isfinite(run.predict(frame)).all()


@pytest.mark.parametrize("value", [5, "sold"])
def test_a_target_that_never_varies_is_refused(train, ads, value):
    with pytest.raises(InputError, match="nothing to learn"):
        train(ads.assign(amount=value), None, target="amount")
