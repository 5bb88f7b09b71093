"""The tuned recipe: the user's own file, comments and all, with the winners put in."""

from collections.abc import Mapping
from typing import Any

import tomli_w
import tomlkit

from shardfit.recipes.recipe import Recipe
from shardfit.recipes.tuning import Tuned, changes
from shardfit.storage import Location
from shardfit.storage.place import Place


def as_written(recipe: Location | Mapping[str, Any]) -> str:
    if isinstance(recipe, Mapping):
        return tomli_w.dumps(_without_none(recipe))
    return Place.at(recipe).read_bytes().decode("utf-8-sig")


def with_winners(written: str, recipe: Recipe, tuned: Tuned) -> str:
    document: Any = tomlkit.parse(written)
    document.pop("tuned", None)
    for name, choice in tuned.winners.items():
        for key, value in changes(recipe.models[name], choice).items():
            document["models"][name][key] = _inline(value)
    record = tuned.model_dump(mode="json", exclude_none=True)
    trials = tomlkit.array().multiline(True)
    trials.extend(map(_inline, record.pop("trials")))
    table = {key: _inline(value) for key, value in record.items()} | {"trials": trials}
    return f"{tomlkit.dumps(document).rstrip()}\n\n{tomlkit.dumps({'tuned': table})}"


def _inline(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return value
    table = tomlkit.inline_table()
    table.update({key: _inline(each) for key, each in value.items()})
    return table


def _without_none(value: Any) -> Any:
    """A dict may say None where TOML leaves the key out."""
    if isinstance(value, Mapping):
        return {key: _without_none(each) for key, each in value.items() if each is not None}
    return list(map(_without_none, value)) if isinstance(value, list | tuple) else value
