import json
import re
from dataclasses import dataclass
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import shardfit

HOSTILE = ["<script>hacked=1</script>", "</script><img src=x>", "$$x$$", "@tip{safe} <!--"]


@dataclass(frozen=True)
class Page:
    file: Path

    @property
    def html(self):
        return self.file.read_text()

    def section(self, title):
        found = re.findall(r"<section .*?<h2>(.*?)</h2>(.*?)</section>", self.html, re.S)
        return {unescape(name): body for name, body in found}[title]

    def figure(self, title, section=None):
        html = self.section(section) if section else self.html
        found = re.findall(r"<h3>(.*?)</h3>(.*?)</figure>", html, re.S)
        return {unescape(name): body for name, body in found}[title]

    def rows(self, title, section=None):
        """A table's cells as text."""
        rows = re.findall(r"<tr>(.*?)</tr>", self.figure(title, section), re.S)
        cells = [re.findall(r"<td.*?>(.*?)</td>", row, re.S) for row in rows]
        return [[unescape(re.sub("<.*?>", "", cell)) for cell in row] for row in cells if row]

    def glyphs(self, title, section=None):
        spec = re.search(r'json">(.*?)</script>', self.figure(title, section))[1]
        return [glyph["data"] for glyph in json.loads(spec)["glyphs"]]


@pytest.fixture(scope="session")
def page():
    return lambda file: Page(Path(str(file)))


@pytest.fixture(scope="session")
def planted():
    """Prices that "Gold" triples and "broken" halves, with markup for names and values."""
    rng, rows = np.random.default_rng(0), 1_500
    gold, broken, size = rng.random(rows) < 0.2, rng.random(rows) < 0.2, rng.normal(size=rows)
    shop = rng.integers(len(HOSTILE), size=rows)
    filler = [
        " ".join(row) for row in rng.choice([a + b for a in "bcdfg" for b in "aeiou"], (rows, 4))
    ]
    noise = rng.normal(size=rows) * np.where(shop == 2, 0.3, 0.05)
    frame = pd.DataFrame(
        {
            "id": [f"item-{row}" for row in range(rows)],
            "title": np.where(gold, "Góld ", "")
            + np.array(filler)
            + np.where(broken, " broken", ""),
            "<b>shop</b>": np.array(HOSTILE)[shop],
            "path": [f"top{n % 3}/mid{n % 6}/leaf{n}" for n in rng.integers(18, size=rows)],
            "$$size$$": size.round(3),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(700, size=rows), "D"),
            "price": 200 * 3.0**gold / 2.0**broken * np.exp(0.5 * (shop == 1) + 0.2 * size + noise),
        }
    ).round({"price": 2})
    frame.loc[7, ["title", "price"]] = f"{HOSTILE[1]} mislabelled", 90_000
    return frame


@pytest.fixture(scope="session")
def planted_recipe():
    return {
        "target": "price",
        "id": "id",
        "metric": "rmsle",
        "validation": {"folds": 3},
        "features": {
            "words": {"kind": "words", "columns": "title"},
            "labels": {"kind": "categories", "columns": ["<b>shop</b>", "path"]},
            "numbers": {"kind": "numbers", "columns": "$$size$$"},
        },
        "models": {
            "ridge": {"kind": "ridge", "inputs": ["numbers", "words", "labels"], "alpha": 0.1},
            "weak": {"kind": "ridge", "inputs": ["labels"]},
        },
    }


@pytest.fixture(scope="session")
def planted_run(train, planted, planted_recipe):
    return train(planted, planted_recipe)


@pytest.fixture(scope="session")
def class_run(train, planted, planted_recipe):
    """The class is the shop, which only the price tells anything of."""
    features = {"numbers": {"kind": "numbers", "columns": "price", "log": True}}
    models = {"logistic": {"kind": "logistic", "inputs": ["numbers"]}}
    changed = {
        "target": "<b>shop</b>",
        "metric": "log_loss",
        "features": features,
        "models": models,
    }
    return train(planted, planted_recipe | changed)


@pytest.fixture(scope="session")
def planted_profile(planted, page, tmp_path_factory):
    folder = tmp_path_factory.mktemp("profile")
    planted.to_csv(folder / "items.csv", index=False)
    shardfit.profile(folder / "items.csv", target="price", out=folder / "items.html", quiet=True)
    return page(folder / "items.html")
