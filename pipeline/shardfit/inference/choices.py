"""From a sample of a table and the name of its target to a recipe, with the reasons."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, get_args

import numpy as np
import pyarrow as pa

from shardfit.errors import InputError
from shardfit.inference.class_codes import are_class_codes
from shardfit.inference.features import FeaturePlan
from shardfit.inference.models import choose_models
from shardfit.inference.roles import ColumnProfile, ColumnRole, profile_column
from shardfit.inference.suspects import find_keys, find_leaks
from shardfit.inference.target import TargetChoice, choose_target
from shardfit.inference.validation import choose_validation
from shardfit.prepare.photo_store import open_photos
from shardfit.prepare.target import MOST_CLASSES
from shardfit.storage.place import Place
from shardfit.tables.columns import FOLD, ID, ROW, TARGET, TARGET_TEXT, WEIGHT
from shardfit.tables.header import Header
from shardfit.tables.sampling import Sample

_RESERVED = ROW, ID, TARGET, TARGET_TEXT, WEIGHT, FOLD
_MOST_PHOTO_FOLDERS = 20


@dataclass
class Choices:
    """`reasons` go by the recipe's key that they explain. `warnings` deserve the user's thought."""

    recipe: dict[str, Any]
    reasons: dict[str, list[str]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def lines(self) -> list[str]:
        return [line for lines in self.reasons.values() for line in lines] + self.warnings


def choose(
    sample: Sample,
    target: str,
    *,
    ignore: Sequence[str] = (),
    use: Sequence[str] = (),
    metric: str | None = None,
    folds: int | None = None,
    origin: str = "The table",
    folder: Place | None = None,
) -> Choices:
    """Columns in `use` are inputs even if they look like leaks or ids.

    `origin` names the table in messages, and `folder` is where its photos are looked for.
    """
    table, names = sample.table, sample.table.column_names
    header = Header(names, origin)
    target = names[header.position(target)]
    ignored = {names[header.position(name)] for name in ignore}
    if target in ignored:
        raise InputError(f"--ignore: {target!r} is the target, which is never an input anyway.")
    if not len(table):
        raise InputError(f"{origin} has no rows to learn from.")
    aim = choose_target(target, table[target], metric)
    wanted = {names[header.position(name)] for name in use}
    columns = [
        profile_column(n, table[n], sample.share, may_be_id=n not in wanted)
        for n in names
        if n != target and n not in ignored
    ]
    warnings: list[str] = []
    if metric is None and aim.task == "regression" and are_class_codes(aim.values, columns):
        aim, warnings = _as_classes(target, table[target], aim)
    choices = Choices({"target": target, **aim.keys}, {"target": aim.reasons}, warnings)

    # What the user won't know when predicting may still say when a row arose, or whose it is.
    unknown = [profile_column(n, table[n], sample.share) for n in names if n in ignored]
    photos = {c.name: _photo_folder(c, folder) for c in columns if c.role == "photo"}
    columns = _without_leaks([_if_usable(c, photos) for c in columns], aim, wanted, choices)
    used = [column for column in columns if column.role not in ("id", "unusable")]
    if not used:
        raise InputError(f"{origin} has no column to learn from. {' '.join(_roles(columns))}")
    if ids := [column for column in columns if column.role == "id"]:
        choices.recipe["id"] = max(ids, key=lambda column: column.distinct).name

    keys = find_keys([c for c in columns + unknown if c.name not in _RESERVED], aim)
    dates = [column for column in unknown if column.role == "date"]
    validation, reasons, warnings = choose_validation(used + dates, keys, may_use_time=not folds)
    plan = FeaturePlan(
        used, names, {name: place for name, place in photos.items() if place}, aim.classes
    )
    models, presets = choose_models(plan, aim.classes, sample.rows)
    choices.recipe |= {"validation": validation, "presets": presets, "clean": plan.clean}
    choices.recipe |= {"features": plan.features, "models": models}
    choices.reasons["target"] += _roles(columns, choices.recipe.get("id"))
    choices.reasons["target"] += [f"Ignored: {_listed(sorted(ignored))}."] if ignored else []
    choices.reasons["validation"] = reasons
    by_preset = "; ".join(f"{name}: {', '.join(p['models'])}" for name, p in presets.items())
    choices.reasons["presets"] = [f"Models for about {sample.rows:,} rows. {by_preset}."]
    choices.warnings += warnings
    return choices


def _as_classes(
    name: str, cells: pa.ChunkedArray, quantity: TargetChoice
) -> tuple[TargetChoice, list[str]]:
    """Classes if they are numbered in turn. A price list has unrelated neighbours too."""
    finding = f"Rows with neighbouring values of {name!r} are no more alike than any others"
    values = np.unique(quantity.values[~np.isnan(quantity.values)])
    is_numbered = values[0] in (0, 1) and len(values) >= 0.9 * values[-1]
    if not is_numbered or values[-1] >= MOST_CLASSES:
        return quantity, [f"{finding}. If they stand for classes, give --metric log_loss."]
    warning = f"{finding}, so they are taken for classes. If they are amounts, give --metric rmse."
    return choose_target(name, cells, "log_loss"), [warning]


def _if_usable(column: ColumnProfile, photos: dict[str, str | None]) -> ColumnProfile:
    if column.name in _RESERVED and column.role != "id":
        return replace(column, role="unusable", detail="shardfit uses that name")
    if column.role == "photo" and not photos[column.name]:
        return replace(column, role="unusable", detail="its photos aren't beside the table")
    return column


def _without_leaks(
    columns: list[ColumnProfile], aim: TargetChoice, wanted: set[str], choices: Choices
) -> list[ColumnProfile]:
    inputs = [column for column in columns if column.role not in ("id", "unusable")]
    leaks = find_leaks(inputs, aim)
    evident = {leak.column for leak in leaks if leak.is_evident} - wanted
    if len(evident) == len(inputs):
        evident = set()
    for leak in leaks:
        outcome = (
            "It is left out. If it is known when you predict, --use it."
            if leak.column in evident
            else "It is used. If it isn't known when you predict, the score flatters: --ignore it."
        )
        choices.warnings.append(f"{leak.column!r} looks like a leak: {leak.reason}. {outcome}")
    return [
        replace(c, role="unusable", detail="a likely leak") if c.name in evident else c
        for c in columns
    ]


def _photo_folder(column: ColumnProfile, folder: Place | None) -> str | None:
    """The table's folder, or the folder or zip file in it, that holds the column's photos."""
    names = column.examples[:5]
    if folder is None or any("://" in name for name in names):
        return None
    inner = [c for c in folder.children() if c.name.endswith(".zip") or "." not in c.name]
    for place in [folder, *inner[:_MOST_PHOTO_FOLDERS]]:
        if (place.name.endswith(".zip") or not place.is_file()) and any(
            map(open_photos(place), names)
        ):
            return "." if place is folder else place.name
    return None


def _roles(columns: Sequence[ColumnProfile], id_column: str | None = None) -> list[str]:
    lines = [f"Id: {id_column!r}."] if id_column else []
    for role in get_args(ColumnRole)[1:-1]:
        if names := [column.name for column in columns if column.role == role]:
            lines.append(f"{role.capitalize()}: {_listed(names)}.")
    unused = [c for c in columns if c.role in ("id", "unusable") and c.name != id_column]
    why = [f"{c.name!r} ({c.detail or 'its values hardly repeat'})" for c in unused]
    return lines + ([f"Not used: {', '.join(why)}."] if why else [])


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names))
