"""A run's folder: claimed by one command, and finished by its manifest, which is written last."""

import json
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from shardfit.ensemble.pipeline import Design
from shardfit.errors import InputError
from shardfit.storage import lease
from shardfit.storage.place import Place, is_sealed, seal

FORMAT = 1
MANIFEST = "run.json"
MODEL = "model"
RECIPE = "recipe.toml"
PREDICTIONS = "predictions"
SUBMISSION = "submission.csv"
SET_ASIDE = "set-aside.csv"
PERFORMANCE = "dask-performance.html"
REPORT = "report.html"
TRAINED_ROWS = "trained-rows"
_WRITTEN = (
    MANIFEST,
    MODEL,
    RECIPE,
    PREDICTIONS,
    SUBMISSION,
    SET_ASIDE,
    PERFORMANCE,
    REPORT,
    TRAINED_ROWS,
)
_UNFINISHED = ".shardfit-unfinished"
_CLAIM_TRIES = 3


@dataclass(frozen=True)
class GitState:
    """`dirty` is whether a tracked file differed from the commit."""

    commit: str
    dirty: bool

    def __str__(self) -> str:
        return self.commit[:8] + " dirty" * self.dirty


@dataclass(frozen=True)
class ModelResult:
    """`score` is on held-out rows; an encoding has neither a score nor a weight."""

    kind: str
    score: float | None
    weight: float | None
    seconds: float
    curve: list[tuple[float, float]]


@dataclass(frozen=True)
class ClassResults:
    """By true class, on held-out rows: the rows by likeliest class, and the mean log loss."""

    labels: list[str]
    confusion: list[list[int]]
    losses: list[float]


@dataclass(frozen=True)
class Results:
    """`baseline` is the score of always predicting the training mean, or the classes' shares."""

    metric: str
    score: float
    baseline: float
    validation: str
    rows: dict[str, int]
    models: dict[str, ModelResult]
    seconds: dict[str, float]
    reused: list[str]
    notes: list[str]
    classes: ClassResults | None = None


@dataclass(frozen=True)
class Manifest:
    """`checksums` covers the model's files, by their path in the run's folder."""

    format: int
    created: str
    preset: str
    data: str
    data_fingerprint: str
    versions: dict[str, str]
    results: Results
    design: Design
    checksums: dict[str, str]
    git: GitState | None = None


def read_manifest(place: Place) -> Manifest:
    """The manifest of a finished run whose model is whole."""
    manifest = parse_manifest(place)
    sizes = {f"{MODEL}/{path}": size for path, size in (place / MODEL).sizes().items()}
    for path, expected in manifest.checksums.items():
        if not sizes.get(path) or (place / path).checksum() != expected:
            raise _damaged(place, f"{path} is {'changed' if path in sizes else 'missing'}")
    return manifest


def parse_manifest(place: Place) -> Manifest:
    """The manifest of a finished run, without a look at its model."""
    with place.reaching():
        is_finished = (place / MANIFEST).exists()
    if not is_finished:
        if (place / _UNFINISHED).exists():
            raise InputError(f"The run {place} is unfinished. Repeat its train command to resume.")
        raise InputError(f"{place} is not a run: it has no {MANIFEST}.")
    try:
        content = (place / MANIFEST).read_json()
        if (stored_format := content["format"]) <= FORMAT:
            manifest = TypeAdapter(Manifest).validate_python(content)
    except (ValueError, KeyError, TypeError):
        raise _damaged(place, f"its {MANIFEST} can't be read") from None
    if stored_format > FORMAT:
        raise InputError(
            f"The run {place} is in format {stored_format}, and this shardfit reads up to "
            f"{FORMAT}. Upgrade shardfit."
        )
    if not is_sealed(content):
        raise _damaged(place, f"its {MANIFEST} is changed")
    return manifest


def finish(place: Place, manifest: Manifest) -> None:
    place.remove_drafts()
    (place / MANIFEST).write_json(seal(json.loads(TypeAdapter(Manifest).dump_json(manifest))))
    (place / _UNFINISHED).remove()


@contextmanager
def claim(place: Place) -> Iterator[None]:
    """Hold a new, empty or unfinished folder, and leave nothing in it unless it is finished."""
    with place.reaching():
        _check_free(place)
    existed = place.exists()
    try:
        with _alone_in(place):
            _check_free(place)
            (place / _UNFINISHED).write_bytes(b"")
            _clear(place)
            try:
                yield
            finally:
                if not (place / MANIFEST).exists():
                    _clear(place)
                    (place / _UNFINISHED).remove()
    finally:
        if place.is_local and not existed:
            with suppress(OSError):
                Path(place.url).rmdir()


def _check_free(place: Place) -> None:
    if place.is_file():
        raise InputError(f"{place} is a file. Give --out a new folder.")
    names = {child.name for child in place.children() if lease.PREFIX not in child.name}
    if MANIFEST in names:
        raise InputError(f"{place} holds a finished run, which never changes. Choose a new --out.")
    if _UNFINISHED not in names and any(_UNFINISHED not in name for name in names):
        raise InputError(f"{place} holds files that shardfit didn't make. Choose a new --out.")


@contextmanager
def _alone_in(place: Place) -> Iterator[None]:
    for _ in range(_CLAIM_TRIES):
        with lease.Lease(place) as own:
            if not (others := own.others()):
                yield
                return
        # Two commands that start together may each see the other. One then comes back first.
        time.sleep(random.uniform(0, 0.3))
    raise InputError(
        f"Process {others[0]['pid']} on {others[0]['host']} is writing {place}. "
        "Wait for it, or choose another --out."
    )


def _clear(place: Place) -> None:
    """Remove what training writes. Anything that a user has put here since stays."""
    place.remove_drafts()
    for child in place.children():
        if child.name in _WRITTEN:
            child.remove()


def _damaged(place: Place, fault: str) -> InputError:
    return InputError(f"The run {place} is damaged: {fault}. Restore it, or train it again.")
