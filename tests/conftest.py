"""What the suites share: a cluster of real processes, generated listings and a quick recipe."""

import copy
import signal
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from distributed import Client

# A shell's background jobs ignore Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

REAL_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

# `fast` trains the ridge alone, and `balanced` one model of every kind.
QUICK_RECIPE = {
    "target": "price",
    "id": ["train_id", "test_id"],
    "metric": "rmsle",
    "keep": ["price > 0"],
    "validation": {"holdout": 0.2},
    "presets": {"fast": ["ridge"]},
    "clean": [
        {"step": "placeholder", "columns": "item_description", "values": "No description yet"},
        {"step": "length", "column": "name", "into": "name_length"},
    ],
    "features": {
        "text": {"kind": "words", "columns": ["name", "item_description"]},
        "labels": {
            "kind": "categories",
            "columns": ["brand_name", "category_name", "item_condition_id", "shipping"],
        },
        "numbers": {"kind": "numbers", "columns": "name_length"},
    },
    "models": {
        "ridge": {"kind": "ridge", "inputs": {"text": 1.0, "labels": 0.7}},
        "sgd": {"kind": "sgd", "inputs": ["text", "labels"]},
        "nets": {"kind": "net", "inputs": ["text", "labels"], "members": 2, "hidden": [16, 8]},
        "label_encodings": {"kind": "category_encoding", "inputs": ["labels"]},
        "term_encodings": {"kind": "term_encoding", "inputs": ["text"]},
        "trees": {
            "kind": "trees",
            "inputs": ["ridge", "label_encodings", "term_encodings", "numbers"],
            "rounds": 30,
            "depth": 3,
        },
    },
}


@dataclass(frozen=True)
class Listings:
    """TSV files in Mercari's layout. `test` has the rows of `valid`, without their prices."""

    train: Path
    valid: Path
    test: Path


@pytest.fixture(scope="session")
def client() -> Iterator["Client"]:
    """Four single-threaded worker processes on loopback, started as shardfit starts its own."""
    from shardfit.launch import start_imports
    from shardfit_cluster import ClusterOptions

    options = ClusterOptions(workers=4, memory_limit="2GB")
    start_imports(options, all_models=True)
    from distributed import Client

    from shardfit_cluster.local_cluster import local_arguments, local_cluster, local_settings

    own = {"threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with (
        local_settings(),
        local_cluster(local_arguments(options, None) | own) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="session")
def listings(tmp_path_factory: pytest.TempPathFactory) -> Listings:
    """4,000 listings to train on, and 1,500 others. Tests share them, so none may change them."""
    from shardfit.synthetic import write_listings

    folder = tmp_path_factory.mktemp("listings")
    files = Listings(folder / "train.tsv", folder / "valid.tsv", folder / "test.tsv")
    write_listings(files.train, 4_000)
    write_listings(files.valid, 1_500, seed=1, first_id=100_000)
    write_listings(files.test, 1_500, seed=1, first_id=100_000, priced=False)
    return files


@pytest.fixture(scope="session")
def quick_recipe():
    """Make a copy of the quick recipe, with any of its top-level keys replaced."""

    def quick_recipe(**replaced: Any) -> dict[str, Any]:
        return copy.deepcopy(QUICK_RECIPE | replaced)

    return quick_recipe


@pytest.fixture(scope="session")
def quick_recipe_file(tmp_path_factory: pytest.TempPathFactory) -> Path:
    import tomli_w

    file = tmp_path_factory.mktemp("recipe") / "quick.toml"
    file.write_text(tomli_w.dumps(QUICK_RECIPE))
    return file


@pytest.fixture(scope="session")
def real_data() -> Path:
    if not REAL_DATA.is_dir():
        pytest.skip("The competitions' data can't be redistributed, and ../shared/data is absent.")
    return REAL_DATA
