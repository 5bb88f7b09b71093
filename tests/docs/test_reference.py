"""Every key, option, name and message in the manual is the code's, and none is left out."""

import ast
import inspect
import re
import tomllib
from contextlib import suppress
from typing import Literal, get_args, get_origin

import pytest
from typer.main import get_command

import shardfit
from shardfit.cli import app
from shardfit.features.feature import Feature
from shardfit.metrics import METRICS
from shardfit.models.model import Inputs
from shardfit.prepare.step import Step
from shardfit.prepare.target import TRANSFORMS
from shardfit.recipes.recipe import Recipe
from shardfit.run_folder import Results
from shardfit.scoring.evaluation import Evaluation
from shardfit.settings import Settings
from tests.docs.manual import PAGES, ROOT, each_page

COMMANDS = get_command(app).commands
PAGES_OF = {Step: ["steps", "joins"], Feature: ["features"], Inputs: ["models"]}
OTHER_KEYS = ["recipes", "files", "joins", "models", "experiments"]


def types_in(annotation):
    return [annotation, *(each for part in get_args(annotation) for each in types_in(part))]


def tables_in(table, found):
    """The recipe's classes of settings, at any depth."""
    found.append(table)
    for field in table.model_fields.values():
        for each in types_in(field.annotation):
            if inspect.isclass(each) and Settings in each.__mro__ and each not in found:
                tables_in(each, found)
    return found


def words_of(*pages):
    return {word for page in pages for code in page.code for word in re.findall(r"\w+", code)}


def values_in(text):
    """The TOML values that stand in backticks."""
    values = []
    for code in re.findall(r"`([^`]+)`", text):
        with suppress(tomllib.TOMLDecodeError):
            values.append(tomllib.loads(f"value = {code}")["value"])
    return values


def options_of(command):
    names = {name for each in command.params for name in [*each.opts, *each.secondary_opts]}
    return {name for name in names if name.startswith("--")}


def options_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


@pytest.mark.parametrize("table", tables_in(Recipe, []), ids=lambda table: table.__name__)
def test_every_recipe_key_is_given_with_its_choices_and_default(table):
    names = next((names for base, names in PAGES_OF.items() if issubclass(table, base)), OTHER_KEYS)
    pages = [PAGES[name] for name in names]
    words = words_of(*pages)
    # A table's row, or a paragraph.
    passages = [each for page in pages for each in re.split(r"\n\n|\n(?=\|)", page.text)]
    for key, field in table.model_fields.items():
        literals = [each for each in types_in(field.annotation) if get_origin(each) is Literal]
        choices = {choice for each in literals for choice in get_args(each)}
        assert {key, *(choice for choice in choices if choice.isidentifier())} - words == set()
        if isinstance(field.default, int | float | str) and field.default != "":
            if table.__name__ == "Trial" or key == "partition_bytes":
                continue  # one is only ever written by `tune`, and the other is given in MiB
            stated = values_in(" ".join(each for each in passages if f"`{key}`" in each))
            assert field.default in stated, key


def test_every_metric_and_transform_is_given():
    assert {*METRICS, *TRANSFORMS} <= words_of(PAGES["recipes"])


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_has_the_options_that_its_section_gives(name):
    own, shared = (options_in(PAGES["commands"].section(each)) for each in (name, "Shared options"))
    assert f"`shardfit {name}" in PAGES["commands"].section(name)
    assert options_of(COMMANDS[name]) - shared == own - shared


@each_page
def test_commands_in_prose_exist_with_their_options(page):
    for code in page.code:
        if named := re.match(r"shardfit ([a-z]+)", code):
            assert options_in(code) <= options_of(COMMANDS[named[1]]), code


def test_the_python_page_has_the_public_names_and_no_others():
    code = " ".join(PAGES["python"].code)
    assert set(re.findall(r"shardfit\.(\w+)", code)) == set(shardfit.__all__)
    members = {name for name in vars(shardfit.Run) if not name.startswith("_")}
    assert set(re.findall(r"Run\.(\w+)", code)) == members


def test_every_keyword_is_on_the_python_page_or_is_an_option():
    public = [getattr(shardfit, name) for name in shardfit.__all__ if "Error" not in name]
    public += [each for name, each in inspect.getmembers(shardfit.Run) if not name.startswith("_")]
    signatures = [inspect.signature(each) for each in public if callable(each)]
    parameters = [each for signature in signatures for each in signature.parameters.values()]
    keywords = {each.name for each in parameters if each.kind is each.KEYWORD_ONLY}
    options = {name[2:].replace("-", "_") for c in COMMANDS.values() for name in options_of(c)}
    assert keywords - options - words_of(PAGES["python"]) == set()


@pytest.mark.parametrize(("result", "page"), [(Results, "runs"), (Evaluation, "production")])
def test_every_field_of_the_json_output_is_given(result, page):
    assert set(result.__dataclass_fields__) - words_of(PAGES[page]) == set()


def test_the_messages_on_the_errors_page_are_in_the_source():
    files = [*ROOT.glob("pipeline/**/*.py"), *ROOT.glob("cluster/**/*.py")]
    nodes = (node for file in files for node in ast.walk(ast.parse(file.read_bytes())))
    strings = "\n".join(str(node.value) for node in nodes if isinstance(node, ast.Constant))
    first_cells = re.findall(r"^\| (`.*?) \|", PAGES["errors"].text, re.MULTILINE)
    messages = [message for cell in first_cells for message in cell.split("`")[1::2]]
    pieces = {
        piece.strip() for message in messages if " " in message for piece in message.split("…")
    }
    assert pieces
    assert {piece for piece in pieces if piece not in strings} == set()
