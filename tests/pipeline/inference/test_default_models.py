"""The models that a table gets without a recipe."""

from types import SimpleNamespace

import pytest

from shardfit.inference.models import choose_models
from shardfit.recipes.recipe import Recipe

TEXT = {
    "title": {"kind": "words", "columns": ["body"]},
    "stems": {"kind": "words", "columns": ["body"], "letters": 5},
}


def numbers(count):
    return {"numbers": {"kind": "numbers", "columns": [f"x{n}" for n in range(count)]}}


def balanced(features, classes, rows):
    models, presets = choose_models(SimpleNamespace(features=features, most_width=0), classes, rows)
    metric = "log_loss" if classes else "rmse"
    recipe = Recipe.model_validate(
        {"target": "y", "metric": metric, "features": features, "models": models}
    )
    assert set(presets["best"]["models"]) <= set(models)
    return recipe, [recipe.models[name] for name in presets["balanced"]["models"]]


@pytest.mark.parametrize("rows", [500, 100_000])
@pytest.mark.parametrize("classes", [11, 200])
@pytest.mark.parametrize("features", [TEXT, numbers(5)], ids=["text", "numbers"])
def test_many_classes_are_neither_stacked_on_nor_squeezed(features, classes, rows):
    recipe, models = balanced(features, classes, rows)
    assert not recipe.stacked_on
    assert all(min(model.hidden) >= classes for model in models if model.kind == "net")


def test_text_of_very_many_classes_gets_nets_alone():
    assert {model.kind for model in balanced(TEXT, 200, 100_000)[1]} == {"net"}
    assert {model.kind for model in balanced(TEXT, 20, 100_000)[1]} == {"logistic", "net"}


def test_a_wide_table_gets_fewer_rounds():
    narrow, wide = (balanced(numbers(n), None, 100_000)[1][-1] for n in (20, 500))
    assert wide.rounds < narrow.rounds


@pytest.mark.parametrize(("columns", "kind"), [(50, "gradient_boosting"), (500, "trees")])
def test_a_short_wide_table_is_boosted_on_bins(columns, kind):
    assert balanced(numbers(columns), None, 1_500)[0].models["boosting"].kind == kind
