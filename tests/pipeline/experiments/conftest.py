import pytest


@pytest.fixture(scope="package")
def ridge_recipe(quick_recipe):
    """Make a recipe of one ridge, with any of its top-level keys replaced."""

    def ridge_recipe(alpha=3.0, **replaced):
        ridge = {"kind": "ridge", "inputs": ["text", "labels"], "alpha": alpha}
        return quick_recipe(**{"models": {"ridge": ridge}} | replaced)

    return ridge_recipe


@pytest.fixture
def on_cluster(client):
    return {"client": client, "quiet": True}
