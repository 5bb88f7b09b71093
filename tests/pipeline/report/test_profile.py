import numpy as np
import pandas as pd
import pytest

import shardfit
from shardfit.profiling import survey
from shardfit.report.page import Panel, Section, Table, render


def figure(text):
    return float(text.replace(",", "").rstrip("%"))


@pytest.fixture
def profile(as_file, page, tmp_path):
    def profile(frame, target, **options):
        shardfit.profile(
            as_file(frame), target=target, out=tmp_path / "p.html", quiet=True, **options
        )
        return page(tmp_path / "p.html")

    return profile


def test_roles(planted_profile):
    roles = [row[1] for row in planted_profile.rows("Roles and missing values")]
    assert roles == ["id", "text", "category", "path", "number", "date", "target"]


def test_each_level_of_a_path_is_set_against_the_target(planted_profile, planted):
    groups = planted.groupby(planted["path"].str.split("/").str[1])["price"]
    for title, expected in [
        ("Commonest values", 100 * groups.size() / len(planted)),
        ("Highest mean price", groups.mean()),
        ("Highest maximum price", groups.max()),
    ]:
        shown = {row[0]: figure(row[-1]) for row in planted_profile.rows(title, "path, level 2")}
        assert shown == pytest.approx(expected.to_dict(), rel=5e-3)
        assert list(shown.values()) == sorted(shown.values(), reverse=True)
    medians = planted_profile.glyphs("price by value", "path, level 2")[2]["x0"]
    assert sorted(np.expm1(medians)) == pytest.approx(sorted(groups.median()), rel=1e-3)


def test_text_numbers_and_dates(planted_profile, planted):
    words = dict(planted_profile.rows("Commonest words"))
    assert figure(words["gold"]) == pytest.approx(
        100 * planted["title"].str.contains("Góld").mean(), abs=0.06
    )
    assert sum(planted_profile.glyphs("Distribution")[0]["top"]) == pytest.approx(100, abs=0.01)
    trend = planted_profile.glyphs("price against the value", "$$size$$")[1]["y"]
    assert trend[-1] - trend[0] == pytest.approx(0.2 * 3.5, abs=0.2)
    assert f"{planted['day'].min():%F} to {planted['day'].max():%F}" in planted_profile.section(
        "day"
    )


def test_many_partitions_on_a_cluster_give_the_same_page(
    planted, planted_profile, planted_recipe, client, tmp_path, page
):
    recipe = planted_recipe | {"sizes": {"partition_bytes": 20_000}}
    data, out = planted_profile.file.with_suffix(".csv"), tmp_path / "p.html"
    shardfit.profile(data, target="price", out=out, recipe=recipe, client=client, quiet=True)
    assert page(out).html == planted_profile.html
    assert f"skew {planted['price'].skew() * (1 - 1.5 / len(planted)):.1f}" in page(out).html


def test_samples_and_tallies_are_bounded_and_say_so(profile, monkeypatch):
    monkeypatch.setattr(survey, "_SAMPLED_ROWS", 500)
    monkeypatch.setattr(survey, "_VALUES_KEPT", 200)
    rng = np.random.default_rng(0)
    codes = [f"c{n}" for n in rng.integers(400, size=3_000)]
    page = profile(pd.DataFrame({"code": codes, "y": rng.normal(size=3_000)}), "y")
    assert 400 < figure(page.html.partition("of a random ")[2].partition(".")[0]) < 600
    assert "over 200 values" in page.section("code")
    assert "approximate" in page.figure("Commonest values")


def test_a_target_of_classes(profile, planted):
    frame = planted[["<b>shop</b>", "$$size$$"]].assign(
        dear=np.where(planted["price"] > 400, "yes", "no")
    )
    frame.loc[:9, "dear"] = ""
    page = profile(frame, "dear")
    counts = {row[0]: figure(row[1]) for row in page.rows("Classes")}
    assert counts == frame["dear"].replace("", "(blank)").value_counts().to_dict()
    shares = 100 * (frame["dear"][10:] == "yes").groupby(frame["<b>shop</b>"]).mean()
    shown = {row[0]: figure(row[-1]) for row in page.rows("Highest share of class yes")}
    assert shown == pytest.approx(shares.to_dict(), abs=0.06)


def test_awkward_columns(profile):
    rows = np.arange(40)
    columns = {
        "y": rows * 1.5,
        "empty": "",
        "constant": 7,
        "huge": (rows - 20) * 1e200,
        "close": 1e15 + rows % 3,
        "once": [3.5] + [None] * 39,
        "_row": rows,
        "long": [f"{row} " + "word < " * (150_000 if row == 3 else 5) for row in rows],
    }
    page = profile(pd.DataFrame(columns), "y")
    missing = {row[0]: row[-1] for row in page.rows("Roles and missing values")}
    assert (missing["empty"], missing["once"], missing["long"]) == ("100%", "97.5%", "0%")
    assert len(page.html) < 2e6


def test_500_columns_all_fit(profile):
    rng = np.random.default_rng(0)
    numbers = {f"n{at}": rng.lognormal(size=200).round(3) for at in range(250)}
    labels = {f"c{at}": rng.choice(list("abcdefghijklmno"), 200) for at in range(250)}
    page = profile(pd.DataFrame(numbers | labels), "n0")
    assert page.html.count("<section ") == 501
    assert page.file.stat().st_size < 10e6


def test_a_page_never_passes_10_mb():
    section = Section("big", [Panel("", Table(["a"], [["<" * 250_000]]), "")])
    html = render("", "", [], [section] * 12)
    assert len(html) < 10e6
    assert b"5 more sections are left out" in html


@pytest.mark.parametrize(
    ("target", "out", "told"),
    [("prise", "p.html", "Did you mean 'price'?"), ("price", "p.csv", "End --out with .html")],
)
def test_a_mistake_is_named(command, planted_profile, tmp_path, target, out, told):
    data = planted_profile.file.with_suffix(".csv")
    assert told in command("profile", data, "--target", target, "--out", tmp_path / out).message
    assert not list(tmp_path.iterdir())
