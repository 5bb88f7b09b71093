from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge

from shardfit import synthetic
from shardfit.errors import InputError
from shardfit.synthetic import listings, write_listings


@pytest.fixture(scope="module")
def frame() -> pd.DataFrame:
    return listings(20_000)


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t", keep_default_na=False, na_values=[""])


def test_a_file_written_in_chunks_holds_the_same_rows_as_the_frame(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(synthetic, "CHUNK_ROWS", 300)
    write_listings(tmp_path / "train.tsv", 1_000, seed=3, first_id=50)
    written = read(tmp_path / "train.tsv")
    pd.testing.assert_frame_equal(written, listings(1_000, seed=3, first_id=50))
    assert written["train_id"].tolist() == list(range(50, 1_050))
    assert written["name"].nunique() > 990


def test_an_unpriced_file_has_the_test_layout(tmp_path: Path) -> None:
    write_listings(tmp_path / "test.tsv", 200, priced=False)
    expected = listings(200).drop(columns="price").rename(columns={"train_id": "test_id"})
    pd.testing.assert_frame_equal(read(tmp_path / "test.tsv"), expected)


def test_no_rows_leaves_the_header_and_fewer_is_refused(tmp_path: Path) -> None:
    write_listings(tmp_path / "empty.tsv", 0)
    assert (tmp_path / "empty.tsv").read_text() == (
        "train_id\tname\titem_condition_id\tcategory_name\tbrand_name\tprice\tshipping"
        "\titem_description\n"
    )
    with pytest.raises(InputError, match="-1 listings"):
        listings(-1)


def test_listings_have_the_quirks_of_real_ones(frame: pd.DataFrame) -> None:
    assert frame["brand_name"].isna().mean() == pytest.approx(0.43, abs=0.02)
    assert 0 < frame["category_name"].isna().mean() < 0.01
    assert set(frame["category_name"].dropna().str.count("/") + 1) == {3, 4, 5}
    assert 0 < (frame["price"] == 0).mean() < 0.002
    assert frame["name"].str.contains("10 pcs").any()
    assert 120 < frame["item_description"].str.len().mean() < 170
    for quirk in ["No description yet", "[rm]", '"', "\n", "\u2028", "🎁", "é"]:
        assert frame["item_description"].str.contains(quirk, regex=False).any(), quirk


def test_the_vocabulary_keeps_growing(frame: pd.DataFrame) -> None:
    half, whole = (
        len(set(" ".join(frame["item_description"][:n]).split())) for n in (10_000, None)
    )
    assert 1.4 * half < whole < 1.9 * half


def test_one_seed_teaches_the_prices_of_another(frame: pd.DataFrame) -> None:
    def text(rows: pd.DataFrame) -> pd.Series:
        return rows["name"].str.cat(rows[["brand_name", "category_name"]], sep=" ", na_rep="")

    fresh = listings(2_000, seed=1)
    assert fresh["name"].isin(frame["name"]).mean() < 0.05
    words = TfidfVectorizer(min_df=3)
    ridge = Ridge().fit(words.fit_transform(text(frame)), np.log1p(frame["price"]))
    truth = np.log1p(fresh["price"])
    error = np.sqrt(np.mean((ridge.predict(words.transform(text(fresh))) - truth) ** 2))
    assert synthetic.NOISE < error < 0.85 * truth.std()
