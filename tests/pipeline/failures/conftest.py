"""A cluster that these tests may harm, and the undisturbed run that they compare with."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import dask.config
import pytest
import tomli_w
from distributed import Client

import shardfit
from shardfit.launch import start_imports
from shardfit_cluster import ClusterOptions
from shardfit_cluster.local_cluster import local_arguments, local_cluster, local_settings

# A stalled worker and a killed client's turn at XGBoost are given up on sooner than by default.
IMPATIENCE = {
    "distributed.scheduler.worker-ttl": "8s",
    "distributed.scheduler.locks.lease-timeout": "5s",
    "distributed.scheduler.locks.lease-validation-interval": "500ms",
}


@pytest.fixture(scope="module")
def own_client() -> Iterator[Client]:
    """Three workers, which their nannies replace."""
    options = ClusterOptions(workers=3, memory_limit="2GB")
    start_imports(options, all_models=True)
    own = {"threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set(IMPATIENCE),
        pytest.MonkeyPatch.context() as patch,
        local_settings(),
        local_cluster(local_arguments(options, None) | own) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        patch.setenv("DASK_DISTRIBUTED__SCHEDULER__LOCKS__LEASE_TIMEOUT", "5s")
        # Dask would look for silent workers only once in as long as it allows them.
        cluster.scheduler.periodic_callbacks["worker-ttl"].callback_time = 500
        yield client


@pytest.fixture(scope="session")
def recipe(quick_recipe):
    """Make the quick recipe with XGBoost across the workers, and any models' settings changed."""

    def recipe(**settings_by_model):
        made = quick_recipe()
        # On so few rows, sampled columns and coarse bins would make each retry another model.
        made["models"]["trees"] |= {"one_task_rows": 0, "column_share": 1.0, "bins": 1024}
        for model, settings in settings_by_model.items():
            made["models"][model] |= settings
        return made

    return recipe


@pytest.fixture(scope="session")
def recipe_file(recipe, tmp_path_factory):
    def recipe_file(**settings_by_model):
        file = tmp_path_factory.mktemp("recipe") / "recipe.toml"
        file.write_text(tomli_w.dumps(recipe(**settings_by_model)))
        return file

    return recipe_file


@pytest.fixture(scope="session")
def undisturbed(listings, recipe, client, tmp_path_factory):
    out = tmp_path_factory.mktemp("undisturbed") / "run"
    return shardfit.train(listings.train, recipe=recipe(), out=out, client=client)


@pytest.fixture(scope="session")
def fill_cache(undisturbed):
    """Give a folder's runs the undisturbed run's stages."""
    original = Path(undisturbed.place.url).parent / ".shardfit-cache"

    def fill_cache(folder):
        return shutil.copytree(original, folder / original.name)

    return fill_cache


@pytest.fixture
def cache(fill_cache, tmp_path):
    """This test's cache, holding every stage of the undisturbed run."""
    return fill_cache(tmp_path)


@pytest.fixture
def train(listings, recipe, tmp_path):
    """Train into a folder of this test, whose runs share a cache."""

    def train(name="run", data=listings.train, models=None, **options):
        return shardfit.train(data, recipe=recipe(**models or {}), out=tmp_path / name, **options)

    return train
