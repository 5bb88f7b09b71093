"""The Ames, Avito and houses recipes, on generated tables of their layouts."""

import tomllib

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from benchmarks.ads import CONF, write_ads
from shardfit.recipes.recipe import Recipe

ROOMS = "frontal", "kitchen", "bedroom", "bathroom"


def read_recipe(job):
    """The recipe as it is shipped, but with fewer trees."""
    recipe = tomllib.loads((CONF / f"{job}.toml").read_text())
    for model in recipe["models"].values():
        if "trees" in model:
            model["trees"] = 20
    return recipe


def ames(folder, rows):
    random, wanted = np.random.default_rng(0), Recipe(**read_recipe("ames")).columns("train")
    text = {name: random.choice(["NA", "Fa", "TA", "Gd"], rows) for name in wanted.text}
    frame = pd.DataFrame(
        text | {name: random.gamma(2, 300, rows).round() for name in wanted.numbers}
    )
    price = frame.GrLivArea * 100 + 50_000 * (1 + (frame.KitchenQual == "Gd"))
    frame = frame.mask(random.random(frame.shape) < 0.02, None).copy()
    return frame.assign(Id=range(rows), SalePrice=price * random.lognormal(0, 0.15, rows))


def ads(folder, rows):
    write_ads(folder / "ads.csv", rows)
    return pd.read_csv(folder / "ads.csv")


def houses(folder, rows):
    random = np.random.default_rng(0)
    for shade in range(10):
        Image.new("L", (12, 8), 25 * shade).save(folder / f"{shade}.jpg")
    shades, area = random.integers(0, 10, rows), random.integers(800, 4_000, rows)
    facts = {"house_id": range(rows), "bedrooms": area // 900, "bathrooms": 2, "area": area}
    photos = {f"{room}_image": [f"{shade}.jpg" for shade in shades] for room in ROOMS}
    price = area * (100 + 10 * shades) * random.lognormal(0, 0.15, rows)
    return pd.DataFrame(facts | photos | {"zipcode": 85_250 + area % 7, "price": price})


JOBS = {"ames": ames, "avito": ads, "avito-likely": ads, "houses": houses}


@pytest.mark.parametrize("job", JOBS)
def test_the_reported_score_beats_the_baseline_and_holds_on_new_rows(train, tmp_path, job):
    frame = JOBS[job](tmp_path, 2_000)
    frame[:1_000].to_csv(tmp_path / "train.csv", index=False)
    frame[1_000:].to_csv(tmp_path / "new.csv", index=False)
    run = train(tmp_path / "train.csv", read_recipe(job), preset="best")
    score, baseline = run.results.score, run.results.baseline
    assert score > 1.3 * baseline if job == "avito-likely" else score < 0.9 * baseline
    assert run.evaluate(tmp_path / "new.csv", quiet=True).score == pytest.approx(score, rel=0.2)
    if job in ("ames", "avito"):
        blank = dict.fromkeys(frame.columns)
        predicted = run.predict([*frame[:20].to_dict("records"), blank])
        assert predicted.between(0, frame.iloc[:, -1].max()).all()
        assert run.predict(frame[:1]).iloc[0] == pytest.approx(predicted.iloc[0], rel=1e-5)


@pytest.mark.parametrize("job", JOBS)
def test_shuffled_targets_score_no_better_than_the_baseline(train, tmp_path, job):
    frame, recipe = JOBS[job](tmp_path, 800), read_recipe(job)
    frame[recipe["target"]] = np.random.default_rng(1).permutation(frame[recipe["target"]])
    frame.to_csv(tmp_path / "train.csv", index=False)
    results = train(tmp_path / "train.csv", recipe).results
    if job == "avito-likely":
        assert results.score < results.baseline + 0.04
    else:
        assert results.score > 0.99 * results.baseline
