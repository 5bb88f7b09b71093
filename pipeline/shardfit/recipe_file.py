"""Recipes as TOML files, and their mistakes as messages."""

import os
import tomllib
from collections.abc import Mapping
from typing import Any

import tomli_w
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from shardfit.errors import InputError, suggest
from shardfit.recipe import Recipe
from shardfit.storage import Place

_TAGS = "kind", "step"


def read_recipe(recipe: str | os.PathLike[str] | Mapping[str, Any], **overrides: Any) -> Recipe:
    """Validate a TOML file or its contents. Overrides that aren't None replace its keys."""
    name, given = "The recipe", recipe
    if not isinstance(given, Mapping):
        name, given = os.fspath(given), _parse(Place.at(given))
    replaced = {key: value for key, value in overrides.items() if value is not None}
    given = {**given, **replaced}
    try:
        return Recipe.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        is_option = bool(first["loc"]) and first["loc"][0] in replaced
        origin = "--" if is_option else f"{Place(name)}: "
        raise InputError(f"{origin}{_describe(first, given)}") from None


def to_toml(recipe: Recipe) -> str:
    """The recipe with every default written out."""
    return tomli_w.dumps(recipe.model_dump(mode="json", exclude_none=True))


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
