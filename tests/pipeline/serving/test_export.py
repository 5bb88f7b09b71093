"""The model alone, in someone's web process."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shardfit
from shardfit import synthetic

SERVER = """
import json, multiprocessing, sys
import shardfit

model, rows = shardfit.load(sys.argv[1]), json.load(sys.stdin)
def price(row):
    return float(model.predict(row).iloc[0])
price(rows[0])
with multiprocessing.get_context("fork").Pool(2) as pool:
    prices = pool.map(price, rows)
print(json.dumps([prices, [name for name in ("dask", "distributed") if name in sys.modules]]))
"""


@pytest.fixture(scope="module")
def exported(quick_run, tmp_path_factory):
    return Path(quick_run.export(tmp_path_factory.mktemp("export") / "model").place.url)


@pytest.fixture(scope="module")
def rows():
    return json.loads(synthetic.listings(1_500, seed=1)[:60].to_json(orient="records"))


@pytest.fixture(scope="module")
def batch_prices(quick_run):
    return pd.read_csv(f"{quick_run.place}/submission.csv")["price"][:60]


def test_it_holds_the_model_and_nothing_about_rows(exported, listings):
    assert {path.name for path in exported.iterdir()} == {"model", "run.json"}
    assert str(listings.train) not in (exported / "run.json").read_text()
    assert shardfit.load(exported).evaluate(listings.train).trained_on is None


def test_threads_get_the_batch_s_numbers(exported, rows, batch_prices):
    model = shardfit.load(exported)
    with ThreadPoolExecutor(8) as threads:
        assert_allclose([p.iloc[0] for p in threads.map(model.predict, rows)], batch_prices, 1e-5)
    assert_allclose(model.predict(rows), batch_prices, 1e-5)


@pytest.mark.skipif(sys.platform != "linux", reason="Forking servers are for Linux.")
def test_a_forked_server_needs_no_dask(exported, rows, batch_prices):
    command = [sys.executable, "-c", SERVER, exported]
    served = subprocess.run(command, input=json.dumps(rows), capture_output=True, text=True)
    prices, imported = json.loads(served.stdout)

    assert imported == []
    assert_allclose(prices, batch_prices, 1e-5)


def test_it_replaces_nothing(command, quick_run, exported):
    assert "never changes" in command("export", quick_run.place, "--out", exported).message
