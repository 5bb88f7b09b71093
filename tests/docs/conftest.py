"""The files that the manual's examples name, generated and tiny."""

import tomllib

import numpy as np
import pandas as pd
import pytest
import tomli_w

from benchmarks.ads import write_ads
from shardfit.recipes.file import read_recipe
from shardfit.synthetic import listings, write_listings
from tests.docs.manual import ROOT
from tests.pipeline.jobs.test_ames_and_avito import ames
from tests.pipeline.jobs.test_caterpillar_and_walmart import receipts, write_tube_tables

ROWS = 300
SMALLER = {"rounds": 3, "trees": 3, "members": 1, "hidden": [4], "epochs": 1, "max_steps": 5}


def write(frame, file):
    file.parent.mkdir(parents=True, exist_ok=True)
    frame.to_parquet(file) if file.suffix == ".parquet" else frame.to_csv(file, index=False)


def write_recipes(folder):
    """The shipped recipes with every step, feature and model, but one split and little work."""
    folder.mkdir()
    for file in ROOT.glob("conf/*.toml"):
        recipe = tomllib.loads(file.read_text(encoding="utf-8"))
        for name, model in read_recipe(recipe).models.items():
            recipe["models"][name] |= {k: v for k, v in SMALLER.items() if hasattr(model, k)}
        recipe["validation"] = {"holdout": 0.25}
        (folder / file.name).write_text(tomli_w.dumps(recipe), encoding="utf-8")


def write_mercari(folder):
    write_listings(folder / "train.tsv", ROWS)
    write_listings(folder / "valid.tsv", 50, seed=1, first_id=ROWS)
    for file in (folder / "test.tsv", folder / "s3/bucket/test.tsv"):
        file.parent.mkdir(parents=True, exist_ok=True)
        write_listings(file, 5, seed=1, priced=False)


def write_shop(folder):
    random, rows = np.random.default_rng(0), listings(7 * ROWS)
    own = rows[["name", "price"]].assign(shop=random.choice(["web", "store"], len(rows)))
    write(own[:ROWS].assign(sold_on="2026-01-31", buyer="Ann"), folder / "listings.csv")
    write(own[-5:].drop(columns="price"), folder / "new-listings.csv")
    for number, day in enumerate(pd.date_range("2026-05-01", "2027-01-01", freq="MS").date):
        write(rows[number::9], folder / f"s3/shop/listings/dt={day}/part.parquet")
        write(own[number::9], folder / f"sales/day={day}/part.parquet")
    ads = rows[:ROWS][["item_description", "price"]].set_axis(["description", "price"], axis=1)
    photos, rooms = random.integers(1, 9, (2, ROWS))
    write(ads.assign(photos=photos, rooms=rooms), folder / "s3/bucket/ads/part.parquet")
    write(pd.DataFrame({"product": range(9), "grams": range(9)}), folder / "products-1.csv")
    orders = np.arange(ROWS) // 3
    lines = {"order": orders, "product": photos, "quantity": rooms, "cost": orders % 7}
    write(pd.DataFrame(lines), folder / "order-lines.csv")


def write_other_jobs(folder):
    for job in ("avito", "caterpillar"):
        (folder / job).mkdir()
    write_ads(folder / "avito/train.csv", ROWS)
    tables = {
        "ames/{}.csv": (ames(folder, ROWS), "SalePrice"),
        "caterpillar/{}_set.csv": (write_tube_tables(folder / "caterpillar")[:ROWS], "cost"),
        "walmart/{}.csv": (receipts()[:ROWS], "TripType"),
    }
    for name, (frame, target) in tables.items():
        write(frame, folder / name.format("train"))
        write(frame[:5].drop(columns=target), folder / name.format("test"))


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    """A folder that no test may change. Its `s3/` stands for the buckets."""
    folder = tmp_path_factory.mktemp("inputs")
    write_recipes(folder / "conf")
    write_mercari(folder)
    write_shop(folder)
    write_other_jobs(folder)
    return folder
