import numpy as np
import pandas as pd
import pytest

RECIPE = {
    "target": "price",
    "id": "id",
    "metric": "rmsle",
    "features": {
        "text": {"kind": "words", "columns": "name"},
        "labels": {"kind": "categories", "columns": ["brand"]},
    },
    "models": {
        "ridge": {"kind": "ridge", "inputs": ["text", "labels"]},
        "net": {"kind": "net", "inputs": ["text", "labels"], "members": 1, "hidden": [16]},
    },
}
FILLER = ["red", "blue", "small", "large", "shirt", "shoe", "hat", "bag", "new", "soft"]


@pytest.fixture(scope="module")
def planted():
    """Gold raises a price, broken lowers it, and of the brands only Lux matters."""
    random, rows = np.random.default_rng(0), 4_000
    gold, broken = random.random((2, rows)) < 0.2
    brand = random.choice(["Lux", "Plain", "Basic", "Usual", ""], rows)
    names = [
        " ".join([*random.choice(FILLER, 3, replace=False), *["gold"] * g, *["broken"] * b])
        for g, b in zip(gold.tolist(), broken.tolist(), strict=True)
    ]
    logs = 3 + gold - 0.7 * broken + 0.4 * (brand == "Lux") + random.normal(0, 0.1, rows)
    return pd.DataFrame({"id": range(rows), "name": names, "brand": brand, "price": np.expm1(logs)})


@pytest.fixture(scope="module")
def run(train, planted):
    return train(planted, RECIPE)


def test_planted_effects_come_first_with_their_sign_and_size(run):
    row = {"id": "007", "name": "Red GOLD hat, soft", "brand": "Lux"}
    effects = run.explain(row).effects
    words = effects[effects["word"] != ""].set_index("word")["effect"]
    without = run.predict(row | {"name": "Red hat, soft"}).iloc[0]

    assert words.index[0] == "GOLD"
    assert words["GOLD"] == pytest.approx(run.predict(row).iloc[0] - without, rel=1e-4)
    assert words["GOLD"] == pytest.approx(np.exp(4.4) - np.exp(3.4), rel=0.2)
    brand = effects.query("field == 'brand'").iloc[0]
    assert brand["effect"] == pytest.approx(np.exp(4.4) - np.exp(4), rel=0.2)
    assert (brand["id"], brand["value"]) == ("007", "Lux")


def test_each_row_gets_its_own_explanation(run, planted):
    rows = planted[:200]
    effects = run.explain(rows, top=3).effects
    first_words = effects[effects["word"] != ""].groupby("row").first()
    broken = rows.index[rows["name"].str.contains("broken") & ~rows["name"].str.contains("gold")]

    assert effects.groupby("row").size().max() == 3
    assert np.allclose(effects.groupby("row")["prediction"].first(), run.predict(rows))
    assert set(first_words.loc[broken, "word"]) == {"broken"}
    assert (first_words.loc[broken, "effect"] < -5).all()


def test_a_repeated_word_is_left_out_wherever_it_stands(run):
    row = {"name": "Gold hat, golden GOLD bag gold", "brand": "Plain"}
    effect = run.explain(row).effects.set_index("word")["effect"]["gold"]
    whole, without = run.predict([row, row | {"name": "hat, golden bag"}])
    assert effect == pytest.approx(whole - without, rel=1e-4)


def test_one_row_is_inspected(command, run, as_file, tmp_path):
    row = {"id": 1, "name": "=SUM(A1) gold zyzzyva hat", "brand": "Luxx"}
    seen = run.explain(row).inspection
    shown = command("explain", run.place, as_file(pd.DataFrame([row])), "--out", tmp_path / "o.csv")

    assert "zyzzyva" in seen.unseen_words
    assert not {"gold", "hat"} & set(seen.unseen_words)
    assert seen.unseen_categories == {"brand": "Luxx"}
    assert seen.cleaned == {"name": row["name"], "brand": "Luxx"}
    assert (
        min(seen.models.values()) * 0.9 < run.predict(row).iloc[0] < max(seen.models.values()) * 1.1
    )
    assert "the word 'gold'" in shown.out
    assert "'" + row["name"] in set(pd.read_csv(tmp_path / "o.csv")["value"])


def test_a_class_is_explained_by_its_probability(train, planted):
    models = {"logistic": {"kind": "logistic", "inputs": ["text", "labels"]}}
    run = train(planted, RECIPE | {"metric": "log_loss", "positive_from": 40, "models": models})
    effects = run.explain({"name": "gold red hat bag", "brand": "Plain"}).effects

    assert set(effects["class"]) == {"1"}
    assert effects.set_index("word")["effect"]["gold"] > 0.8
