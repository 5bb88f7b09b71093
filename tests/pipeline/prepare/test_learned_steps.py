import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from shardfit.errors import InputError
from shardfit.prepare import summaries

STATISTICS = ["count", "mean", "deviation", "min", "max", "median"]
LEARNED = [
    {"step": "frequency", "columns": "key"},
    {"step": "group_statistics", "by": "key", "columns": "x", "statistics": STATISTICS},
    {"step": "impute_by_group", "column": "x", "by": "key"},
    {"step": "impute_by_model", "column": "x", "using": "y"},
    {"step": "unskew", "columns": "x"},
    {"step": "cluster", "column": "key", "using": ["x", "y"], "clusters": 3, "into": "c"},
]


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    keys, y = random.geometric(0.15, 600), random.normal(size=600)
    x = np.where(random.random(600) < 0.2, nan, np.exp(3 + y + random.normal(size=600) / 3))
    return pd.DataFrame({"key": [f"k{key}" for key in keys], "other": keys % 2, "x": x, "y": y})


def test_group_statistics_match_pandas(apply, frame):
    frame["y"] += 1e8  # where a sum of squares would lose the deviation
    keys = {"by": ["key", "other"], "columns": ["x", "y"], "statistics": STATISTICS}
    made, groups = apply({"step": "group_statistics"} | keys, frame), frame.groupby(keys["by"])
    assert_array_equal(made.count_by_key_other, groups.x.transform("size"))
    for name in "xy":
        for statistic in ("mean", "min", "max", "median"):
            expected = groups[name].transform(statistic)
            assert_allclose(made[f"{name}_{statistic}_by_key_other"], expected)
        expected = groups[name].transform("std", ddof=0)
        assert_allclose(made[f"{name}_deviation_by_key_other"], expected, atol=1e-6)


def test_an_unseen_key_has_no_statistics(apply, frame):
    assert apply(LEARNED[1], frame, new={"key": ["new"], "x": [1]}).isna().all(axis=None)


def test_a_score_over_folds_holds_on_new_rows_where_keys_are_rare(train):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"key": random.integers(0, 4_000, 3_000), "x": random.normal(size=3_000)})
    rows["y"] = rows.x + random.normal(size=3_000) / 2
    recipe = {
        "target": "y",
        "clean": [
            {"step": "group_statistics", "by": "key", "columns": "x"},
            {"step": "formula", "make": {"above": "x - x_mean_by_key"}},
        ],
        "features": {"figures": {"kind": "numbers", "columns": ["x_mean_by_key", "above"]}},
        "models": {"ridge": {"kind": "ridge", "inputs": ["figures"]}},
    }
    run, new = train(rows[:1_500], recipe), rows[1_500:]
    error = np.sqrt(np.mean((run.predict(new) - new.y) ** 2))
    assert run.results.score == pytest.approx(error, rel=0.08)


def test_keys_are_found_among_thousands(apply):
    keys = pd.Series(np.random.default_rng(0).integers(0, 2_000, 6_000))
    new = pd.Series(np.arange(2_500))
    counts = apply(LEARNED[0], {"key": keys}, new={"key": new}).key_count
    assert_array_equal(counts, new.map(keys.value_counts()).fillna(1))


def test_frequencies_and_pooling(apply, frame):
    counts = frame.key.map(frame.key.value_counts())
    assert_array_equal(apply(LEARNED[0], frame).key_count, counts)
    assert apply(LEARNED[0], frame, new={"key": ["new"]}).key_count.tolist() == [1]
    pooled = apply({"step": "pool_rare", "columns": "key", "min_rows": 5}, frame)
    assert pooled.key.tolist() == frame.key.where(counts >= 5, "rare").tolist()


def test_imputing_by_group(apply, frame):
    expected = frame.x.fillna(frame.groupby("key").x.transform("median")).fillna(frame.x.median())
    assert_allclose(apply(LEARNED[2], frame).x, expected)
    assert_allclose(apply(LEARNED[2], frame, new={"key": ["new"], "x": [nan]}).x, frame.x.median())


def test_imputing_by_a_model_matches_scikit_learn(apply, frame):
    known = frame.dropna()
    model = make_pipeline(StandardScaler(), Ridge(1.0)).fit(known[["y"]], known.x)
    guesses = pd.Series(model.predict(frame[["y"]])).clip(known.x.min(), known.x.max())
    assert_allclose(apply(LEARNED[3], frame).x, frame.x.fillna(guesses))


def test_unskewing_matches_scipy_and_spares_even_columns(apply):
    random = np.random.default_rng(0)
    skewed, even = random.gamma(2, 3, 500) - 1, random.normal(size=500)
    made = apply({"step": "unskew", "columns": ["s", "e"]}, {"s": skewed, "e": even})
    power = round(stats.yeojohnson_normmax(skewed) * 20) / 20
    assert power < 0.6
    assert_allclose(made.T, [stats.yeojohnson(skewed, power), even])


def test_alike_values_are_clustered(apply):
    columns = {"key": list("abcdef") * 3, "x": [1, 2, 50, 51, 99, 98] * 3, "y": [7] * 18}
    labels = apply(LEARNED[5], columns, new={"key": list("abcdefz")}).c.to_numpy()
    assert_array_equal(labels[0:6:2], labels[1:6:2])
    assert_array_equal(np.unique(labels), [0, 1, 2, nan])


@pytest.mark.parametrize("step", LEARNED, ids=lambda step: step["step"])
def test_partitions_do_not_matter_when_samples_overflow(apply, frame, step, monkeypatch):
    monkeypatch.setattr(summaries, "_SAMPLED_ROWS", 60)
    assert_allclose(apply(step, frame, cuts=(90, 100, 400)), apply(step, frame, cuts=()))


@pytest.mark.parametrize("step", LEARNED, ids=lambda step: step["step"])
@pytest.mark.filterwarnings("error")
def test_columns_with_no_known_number(apply, frame, step):
    assert not np.isinf(apply(step, frame.assign(x=nan, y=nan))).any(axis=None)


def test_summaries_are_bounded(apply, as_table, frame, monkeypatch):
    monkeypatch.setattr(summaries, "_SAMPLED_ROWS", 60)
    assert len(summaries.Sample.of(as_table(frame), ["y"]).values) == 60
    monkeypatch.setattr(summaries, "MOST_KEYS", 5)
    with pytest.raises(InputError, match="'key' has over 5 distinct values"):
        apply(LEARNED[0], frame)
