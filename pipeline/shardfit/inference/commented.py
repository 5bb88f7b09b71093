"""Choices as a TOML recipe that explains itself."""

import json
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from shardfit.inference.choices import Choices

_WIDTH = 100
_ABOUT = {
    "read": "Which rows are trained on.",
    "validation": "How rows are held out: by default 5 folds under 50,000 rows, else 5% of them.",
    "clean": "Steps that rewrite columns or make new ones, in order.",
    "features": "Views of the columns. To drop a column, remove it wherever it is named.",
    "models": "Each model reads features, with a scale for each, or other models.",
}


def commented_recipe(choices: Choices) -> str:
    recipe = choices.recipe
    lines = [*_comments([*choices.reasons["target"], *choices.warnings]), ""]
    lines += _keys({key: value for key, value in recipe.items() if key not in (*_ABOUT, "presets")})
    for key in ("read", "validation", "presets", "clean", "features", "models"):
        if not (value := recipe.get(key)):
            continue
        about = [_ABOUT[key]] if key in _ABOUT else []
        lines += ["", *_comments([*about, *choices.reasons.get(key, ())])]
        if key == "clean":
            tables = [("[[clean]]", step) for step in value]
        elif key in ("features", "models"):
            tables = [(f"[{key}.{name}]", table) for name, table in value.items()]
        else:
            tables = [(f"[{key}]", value)]
        lines.append("\n\n".join("\n".join([title, *_keys(table)]) for title, table in tables))
    return "\n".join(lines) + "\n"


def _comments(texts: Sequence[str]) -> Iterator[str]:
    for text in texts:
        printable = "".join(each if each.isprintable() else " " for each in text)
        yield from textwrap.wrap(printable, _WIDTH, initial_indent="# ", subsequent_indent="#   ")


def _keys(table: Mapping[str, Any]) -> Iterator[str]:
    for key, value in table.items():
        if len(line := f"{key} = {_value(value)}") <= _WIDTH or not isinstance(value, list):
            yield line
            continue
        rows = ["   "]
        for item in map(_value, value):
            if len(rows[-1]) + len(item) + 2 > _WIDTH and rows[-1].strip():
                rows.append("   ")
            rows[-1] += f" {item},"
        yield from [f"{key} = [", *rows, "]"]


def _key(name: str) -> str:
    return name if name.isascii() and name.isidentifier() else _value(name)


def _value(value: Any) -> str:
    """On one line."""
    if isinstance(value, Mapping):
        return (
            "{ " + ", ".join(f"{_key(key)} = {_value(each)}" for key, each in value.items()) + " }"
        )
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
