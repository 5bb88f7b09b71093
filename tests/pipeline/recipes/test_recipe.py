"""Recipes: their mistakes as messages, their presets, and the columns that they read."""

import re
import tomllib
from pathlib import Path

import pytest

from shardfit import InputError
from shardfit.recipes.file import read_recipe, to_toml
from shardfit.recipes.recipe import PRESETS

ROOT = Path(__file__).parents[3]
REMOVED = object()


def changed(recipe, path, value):
    *tables, last = [int(part) if part.isdigit() else part for part in path.split(".")]
    table = recipe
    for name in tables:
        table = table[name]
    if value is REMOVED:
        del table[last]
    else:
        table[last] = value
    return recipe


MISTAKES = [
    ("taget", "price", "There is no key 'taget'. Did you mean 'target'?"),
    ("target", REMOVED, "target: This key is required."),
    ("metric", "rsmle", "metric: 'rsmle' is not known. Did you mean 'rmsle'?"),
    ("transform", "log", "transform: 'log' is not known. Did you mean 'log1p'?"),
    ("id", "Price", "id: 'price' is the target"),
    ("keep", "price = 0", "keep: 'price = 0' is not a condition."),
    ("keep", "price != 'ask'", "keep: Compare the target 'price' with a number"),
    ("validation.fold", 3, "validation: There is no key 'fold'. Did you mean 'folds'?"),
    ("validation.folds", 3, "validation: Give folds or holdout, not both."),
    ("validation.holdout", 5, "validation.holdout: Input should be less than or equal to 0.5"),
    ("metric", "log_loss", "models.ridge: The metric log_loss is for classification"),
    ("positive", "yes", "positive: This key doesn't go with the metric rmsle."),
    ("validation", 5, "validation: Give a table of keys and values, not 5."),
    ("clean.1.step", "lenght", "clean[2].step: 'lenght' is not known. Did you mean 'length'?"),
    ("clean.1.step", REMOVED, "clean[2]: The key 'step' is required."),
    ("clean.1.colum", "name", "clean[2]: There is no key 'colum'. Did you mean 'column'?"),
    ("clean.1.unit", "word", "clean[2].unit: Input should be 'characters' or 'words', not 'word'"),
    ("clean.1.column", "price", "clean[2]: 'price' is the target"),
    ("clean.1.into", "_target", "clean[2]: shardfit uses the name '_target'."),
    ("clean", {"step": "fill"}, "clean: Give a list in square brackets"),
    ("features", {}, "features: This can't be empty."),
    (
        "features.text.kind",
        "word",
        "features.text.kind: 'word' is not known. Did you mean 'words'?",
    ),
    ("features.text.ngram", 2, "features.text: There is no key 'ngram'. Did you mean 'ngrams'?"),
    ("features.text.ngrams", 2, "features.text.ngrams: Give a list in square brackets, not 2."),
    ("features.text.ngrams", [2], "features.text.ngrams: The list [2] is too short."),
    ("features.text.ngrams", [1, 2, 3], "features.text.ngrams: The list [1, 2, 3] is too long."),
    ("features.text.ngrams", [2, 1], "features.text.ngrams: Give [shortest, longest]"),
    ("features.text.columns", [], "features.text.columns: This can't be empty."),
    ("features.text.columns", ["name", " PRICE"], "features.text: ' PRICE' is the target"),
    ("features.text.columns", ["_id"], "features.text: shardfit uses the name '_id'."),
    ("features.numbers.columns", "item_description", "must be a number, but a step made it text"),
    ("features.a/b", {"kind": "words", "columns": "name"}, "'a/b' can't be a name"),
    ("models.blend", {"kind": "ridge", "inputs": ["text"]}, "'blend' can't be a name"),
    ("models.text", {"kind": "ridge", "inputs": ["labels"]}, "A feature has this name too"),
    ("models.ridge", "ridge", "models.ridge: Give a table of keys and values, not 'ridge'."),
    ("models.ridge.alpa", 1, "models.ridge: There is no key 'alpa'. Did you mean 'alpha'?"),
    ("models.ridge.alpha", 0, "models.ridge.alpha: Input should be greater than 0, not 0."),
    ("models.ridge.alpha", float("inf"), "models.ridge.alpha: Input should be a finite number"),
    ("models.ridge.inputs", ["txt"], "no feature or model 'txt'. Did you mean 'text'?"),
    ("models.ridge.inputs", ["trees"], "stack on each other"),
    ("models.ridge.binary", ["txt"], "binary: 'txt' is not an input. Did you mean 'text'?"),
    ("models.nets.variants", [{"input": ["text"]}], "models.nets.variants[1]: There is no key"),
    ("models.nets.variants", [{"inputs": ["txt"]}], "models.nets: There is no feature or model"),
    ("models.label_encodings.inputs", ["text"], "'text' is not of the kind 'categories'"),
    ("presets.fsat", ["ridge"], "presets.fsat: 'fsat' is not known. Did you mean 'fast'?"),
    ("presets.fast", ["rigde"], "presets.fast: There is no model 'rigde'. Did you mean 'ridge'?"),
    ("presets.fast", ["term_encodings"], "presets.fast: None of these models is blended."),
]


@pytest.mark.parametrize(("path", "value", "message"), MISTAKES, ids=[m[0] for m in MISTAKES])
def test_a_mistake_names_its_key_and_its_cure(quick_recipe, path, value, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_recipe(changed(quick_recipe(), path, value))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'target = "y"\nid = \n', r"job\.toml is not valid TOML.*line 2"),
        ('target = "é"'.encode("cp1252"), r"job\.toml is not UTF-8"),
        (b"\xef\xbb\xbf" + b'tagret = "y"', r"job\.toml: There is no key 'tagret'"),
        (b"", r"job\.toml: target: This key is required"),
    ],
)
def test_a_faulty_file_is_named(tmp_path, content, message):
    (tmp_path / "job.toml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_recipe(tmp_path / "job.toml")


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("file", sorted(ROOT.glob("conf/*.toml")), ids=lambda file: file.stem)
def test_a_shipped_recipe_survives_being_written_out(file, preset):
    recipe = read_recipe(file).for_preset(preset)
    again = read_recipe(tomllib.loads(to_toml(recipe)))
    assert again.model_dump_json() == recipe.model_dump_json()


@pytest.mark.parametrize(
    ("presets", "preset", "models"),
    [
        ({}, "fast", "ridge sgd"),
        ({}, "best", "ridge sgd nets label_encodings term_encodings trees"),
        ({"fast": "nets"}, "fast", "nets"),
        ({"best": ["trees", "ridge"]}, "best", "ridge label_encodings term_encodings trees"),
    ],
)
def test_a_preset_trains_its_models_after_their_inputs(quick_recipe, presets, preset, models):
    recipe = read_recipe(quick_recipe(presets=presets)).for_preset(preset)
    assert list(recipe.models) == models.split()


def test_an_unknown_preset(quick_recipe):
    with pytest.raises(InputError, match="Did you mean 'balanced'"):
        read_recipe(quick_recipe()).for_preset("balance")


def test_a_column_is_asked_for_only_where_it_is_used(quick_recipe):
    given = quick_recipe(keep=["price > 0", "age < 30"], validation={"group": "seller"})
    train, evaluate, predict = map(read_recipe(given).columns, ["train", "evaluate", "predict"])

    labels = {"brand_name", "category_name", "item_condition_id", "shipping"}
    assert set(predict.required) == {"name", "item_description", *labels}
    assert set(evaluate.required) == {*predict.required, "price", "age"}
    assert set(train.required) == {*evaluate.required, "seller"}


def test_a_column_has_one_type_for_every_purpose(quick_recipe):
    recipe = read_recipe(quick_recipe(keep="shipping >= 0"))
    assert recipe.columns("train").numbers == recipe.columns("predict").numbers == ("shipping",)
