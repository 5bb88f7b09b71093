import numpy as np
import pandas as pd
import pytest

RECIPE = {
    "target": "price",
    "metric": "rmsle",
    "id": "id",
    "features": {"labels": {"kind": "categories", "columns": ["kind", "brand"]}},
    "models": {"ridge": {"kind": "ridge", "inputs": ["labels"]}},
}


def draw(rows, seed):
    """Three kinds, whose prices scatter very differently."""
    random = np.random.default_rng(seed)
    kind, brand = random.integers(3, size=rows), random.integers(20, size=rows)
    logs = 4 + brand / 20 + random.normal(0, np.array([0.1, 0.3, 0.7])[kind])
    return pd.DataFrame({"id": range(rows), "kind": kind, "brand": brand, "price": np.expm1(logs)})


@pytest.fixture(scope="module")
def run(train):
    return train(draw(15_000, 0), RECIPE)


@pytest.mark.parametrize("level", [0.5, 0.8, 0.95])
def test_coverage_overall_and_by_kind_in_less_width_than_a_constant(run, level):
    rows = draw(20_000, 1)
    ranges = run.predict(rows, interval=level)
    covered = rows["price"].between(ranges["price_lower"], ranges["price_upper"])
    logs = np.log1p(ranges)
    constant = 2 * np.quantile(np.abs(logs["price"] - np.log1p(rows["price"])), covered.mean())

    assert covered.mean() == pytest.approx(level, abs=0.015)
    assert np.abs(covered.groupby(rows["kind"]).mean() - level).max() < 0.05
    assert ranges["price"].between(ranges["price_lower"], ranges["price_upper"]).all()
    pd.testing.assert_series_equal(ranges["price"], run.predict(rows))
    if level > 0.5:
        assert (logs["price_upper"] - logs["price_lower"]).mean() < constant


def test_the_command(command, run, as_file, tmp_path):
    rows, out = draw(50, 2), tmp_path / "out.csv"
    arguments = "predict", run.place, as_file(rows), "--out", out, "--interval"

    assert "not 80" in command(*arguments, 80).message
    assert "too few" in command(*arguments, 0.999999).message
    assert command(*arguments, 0.8).status == 0
    written = pd.read_csv(out, index_col="id").reset_index(drop=True)
    pd.testing.assert_frame_equal(written, run.predict(rows, interval=0.8))
