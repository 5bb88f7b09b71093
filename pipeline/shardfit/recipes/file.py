"""Recipes as TOML files, and their mistakes as messages."""

import os
import tomllib
from collections.abc import Mapping
from typing import Any

import tomli_w
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from shardfit.errors import InputError, suggest
from shardfit.recipes.recipe import Recipe
from shardfit.storage.place import Place

_TAGS = "kind", "step"
_TABLE_OF = {"folds": "validation", "where": "read", "sample": "read"}
_DISPLACED = {"folds": ("holdout", "time", "gap_days", "column")}


def read_recipe(recipe: str | os.PathLike[str] | Mapping[str, Any], **overrides: Any) -> Recipe:
    """Validate a TOML file or its contents. Overrides that aren't None replace its keys.

    `folds`, `where` and `sample` go into their tables, and `where` adds to the recipe's own.
    """
    name, given = "The recipe", recipe
    if not isinstance(given, Mapping):
        name, given = os.fspath(given), _parse(Place.at(given))
    replaced = {key: value for key, value in overrides.items() if value is not None}
    for key, value in replaced.items():
        given = _overridden(given, key, value)
    try:
        return Recipe.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        fault = _describe(first, given)
        for key in replaced:
            path = (_TABLE_OF[key], key) if key in _TABLE_OF else (key,)
            if first["loc"][: len(path)] == path:
                raise InputError(f"--{key}{fault.removeprefix('.'.join(path))}") from None
        raise InputError(f"{Place(name)}: {fault}") from None


def to_toml(recipe: Recipe) -> str:
    """The recipe with every default written out."""
    return tomli_w.dumps(recipe.model_dump(mode="json", exclude_none=True))


def _overridden(given: Mapping[str, Any], key: str, value: Any) -> Mapping[str, Any]:
    if key not in _TABLE_OF:
        return {**given, key: value}
    if not isinstance(table := given.get(_TABLE_OF[key], {}), Mapping):
        return given  # validation tells what is wrong with it
    if key == "where":
        own = table.get(key, [])
        value = [*(own if isinstance(own, list | tuple) else [own]), *value]
    kept = {name: each for name, each in table.items() if name not in _DISPLACED.get(key, ())}
    return {**given, _TABLE_OF[key]: kept | {key: value}}


def _parse(file: Place) -> dict[str, Any]:
    if not file.is_file():
        raise InputError(f"There is no recipe file {file}.")
    try:
        return tomllib.loads(file.read_bytes().decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8, as TOML must be. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{file} is not valid TOML: {error}.") from None


def _describe(error: ErrorDetails, given: Any) -> str:
    key, context, value = _key(error["loc"], given), error.get("ctx", {}), error["input"]
    match error["type"]:
        case "value_error":
            fault = str(context["error"])
        case "missing" if isinstance(error["loc"][-1], int):
            key, fault = key.rpartition("[")[0], f"The list {value!r} is too short."
        case "missing":
            fault = "This key is required."
        case "union_tag_not_found":
            fault = f"The key {context['discriminator']} is required."
        case "union_tag_invalid":
            choices = context["expected_tags"].replace("'", "").split(", ")
            key = f"{key}.{context['discriminator'][1:-1]}"
            fault = f"{context['tag']!r} is not known. {suggest(context['tag'], choices)}"
        case "too_short":
            fault = "This can't be empty."
        case "too_long":
            fault = f"The list {value!r} is too long."
        case "tuple_type":
            fault = f"Give a list in square brackets, not {value!r}."
        case "dict_type" | "model_type" | "model_attributes_type":
            fault = f"Give a table of keys and values, not {value!r}."
        case _:
            fault = f"{error['msg']}, not {value!r}."
    return f"{key}: {fault}" if key else fault


def _key(location: tuple[int | str, ...], given: Any) -> str:
    """The key as the user wrote it, without the kinds that pydantic adds. Lists count from 1."""
    key, tag = "", None
    for part in location:
        if part == tag or part == "[key]":
            tag = None
            continue
        key += f"[{part + 1}]" if isinstance(part, int) else f".{part}"
        if isinstance(given, Mapping):
            given = given.get(part)
        elif isinstance(given, list) and isinstance(part, int) and part < len(given):
            given = given[part]
        tags = [given[name] for name in _TAGS if isinstance(given, Mapping) and name in given]
        tag = tags[0] if tags else None
    return key.lstrip(".")
