"""The finished runs in a folder, and how two runs differ."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import xxhash

from shardfit.errors import InputError
from shardfit.run_folder import MANIFEST, GitState, Manifest, parse_manifest
from shardfit.storage.place import Place

_DEEPEST = 3


@dataclass(frozen=True)
class Listed:
    """`recipe` is a hash of all its settings but the seed, so that repeats show as such."""

    run: str
    metric: str
    score: float
    validation: str
    created: str
    seconds: float
    data: str
    data_fingerprint: str
    recipe: str
    preset: str
    models: list[str]
    seed: int
    git: GitState | None


def list_runs(folder: Place) -> tuple[list[Listed], list[str]]:
    """The runs, oldest first, and what is wrong with those that can't be read."""
    with folder.reaching():
        if not folder.exists() or folder.is_file():
            raise InputError(f"There is no folder {folder}.")
    listed, faults = [], []
    for place in _run_folders(folder, _DEEPEST):
        try:
            listed.append(_listed(place, parse_manifest(place)))
        except InputError as error:
            faults.append(str(error))
    return sorted(listed, key=lambda run: (run.created, run.run)), faults


def differences(first: Place, second: Place) -> dict[str, tuple[Any, Any]]:
    """By dotted key, the two runs' values wherever they differ. None stands for an absent key."""
    one, other = (dict(_leaves(_facts(parse_manifest(place)))) for place in (first, second))
    pairs = {key: (one.get(key), other.get(key)) for key in one | other}
    return {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}


def _run_folders(folder: Place, depth: int) -> Iterator[Place]:
    if (folder / MANIFEST).exists():
        yield folder
    elif depth:
        try:
            children = folder.children()
        except PermissionError:
            return
        for child in children:
            if not child.name.startswith(".") and not child.is_file():
                yield from _run_folders(child, depth - 1)


def _listed(place: Place, manifest: Manifest) -> Listed:
    recipe, results = manifest.design.recipe, manifest.results
    settings = recipe.model_dump_json(exclude={"seed", "tune", "tuned"}, exclude_defaults=True)
    return Listed(
        str(place),
        results.metric,
        results.score,
        results.validation,
        manifest.created,
        sum(results.seconds.values()),
        manifest.data,
        manifest.data_fingerprint,
        xxhash.xxh3_64_hexdigest(settings.encode())[:8],
        manifest.preset,
        list(results.models),
        recipe.seed,
        manifest.git,
    )


def _facts(manifest: Manifest) -> dict[str, Any]:
    results = manifest.results
    return {
        "score": results.score,
        "scores": {name: model.score for name, model in results.models.items()},
        "validation": results.validation,
        "rows": results.rows,
        "data": manifest.data,
        "data_fingerprint": manifest.data_fingerprint,
        "preset": manifest.preset,
        "recipe": manifest.design.recipe.model_dump(mode="json", exclude={"tuned": {"trials"}}),
        "git": asdict(manifest.git) if manifest.git else None,
        "versions": manifest.versions,
    }


def _leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Lists of tables count from 1, as in a recipe's messages."""
    if isinstance(value, Mapping):
        for name, each in value.items():
            yield from _leaves(each, f"{key}.{name}" if key else name)
    elif isinstance(value, list) and all(isinstance(each, Mapping) for each in value):
        for number, each in enumerate(value, 1):
            yield from _leaves(each, f"{key}[{number}]")
    else:
        yield key, value
