"""Every example is well formed, also those that a test can't run."""

import re
import tomllib
from importlib import import_module
from pkgutil import resolve_name

import dask.config
import typer
import yaml
from distributed.cli import dask_scheduler, dask_worker
from distributed.security import Security
from typer.main import get_command

from shardfit.cli import app
from shardfit.recipes.file import read_recipe
from shardfit_cluster.profiles import read_profile
from tests.docs.manual import PAGES, ROOT, Example, each_page


def parse(command, words):
    """Read the arguments as the command would, without running it."""
    if hasattr(command, "commands"):
        command, words = command.commands[words[0]], words[1:]
    command.make_context(command.name, list(words))


def check_pip(words):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    *options, package = words
    extras = re.fullmatch(r"\.(?:\[(.+)\])?", package)[1]
    assert options in (["install"], ["install", "-c", "constraints.txt"])
    assert set(extras.split(",") if extras else ()) <= set(project["optional-dependencies"])


def check_make(words):
    assert f"\n{words[0]}:" in (ROOT / "Makefile").read_text(encoding="utf-8")


def check_benchmark(module, words):
    module = import_module("benchmarks.cli" if module == "benchmarks" else module)
    if not (own := getattr(module, "app", None)):
        own = typer.Typer()
        own.command()(module.main)
    parse(get_command(own), words)


def check_command(words):
    """Only `shardfit` is also run. The rest install packages, never end, or take minutes."""
    match words:
        case ["shardfit", *rest]:
            parse(get_command(app), rest)
        case ["pip", *rest]:
            check_pip(rest)
        case ["make", *rest]:
            check_make(rest)
        case ["dask", name, *rest]:
            parse({"scheduler": dask_scheduler, "worker": dask_worker}[name].main, rest)
        case ["python", "-m", module, *rest] if module.startswith("benchmarks"):
            check_benchmark(module, rest)
        case _:
            assert words in (["python", "-m", "venv", ".venv"], [".", ".venv/bin/activate"])


@each_page
def test_every_block_is_in_a_language_that_is_checked(page):
    """`text` is for output and diagrams."""
    checked = {"sh", "console", "python", "toml", "yaml", "diff", "text"}
    assert {example.language for example in page.examples()} <= checked


@each_page
def test_commands_are_accepted(page):
    in_prose = [c for c in page.code if c.startswith(("pip ", "make ", "python -m benchmarks"))]
    blocks = [*page.examples("sh", "console"), *(Example("sh", code) for code in in_prose)]
    for words in (words for block in blocks for words in block.commands):
        check_command(words)


@each_page
def test_toml_is_a_recipe_or_a_profile(page, tmp_path):
    # The architecture's recipe needs the code beside it, with which test_extending.py trains it.
    for example in page.examples("toml") if page is not PAGES["architecture"] else ():
        if example.is_profile:
            (file := tmp_path / "profile.toml").write_text(example.text)
            assert callable(resolve_name(read_profile(str(file)).manager))
        else:
            assert read_recipe(example.recipe()).for_preset("balanced").models


def test_yaml_is_dask_configuration_for_tls():
    [example] = [example for page in PAGES.values() for example in page.examples("yaml")]
    with dask.config.set(dask.config.merge(dask.config.config, yaml.safe_load(example.text))):
        security = Security()
    assert all([security.tls_ca_file, security.tls_client_cert, security.tls_client_key])
