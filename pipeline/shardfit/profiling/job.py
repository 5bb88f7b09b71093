"""One `profile` command: judge the columns from a sample, survey every row, and write the page."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from shardfit.errors import InputError
from shardfit.inference.roles import ColumnProfile, profile_column
from shardfit.inference.target import choose_target
from shardfit.predicting.batch import Batch, open_batch
from shardfit.prepare.preparation import Sizes
from shardfit.profiling.page import ProfilePage
from shardfit.profiling.survey import Column, Survey, Surveyor
from shardfit.recipes.file import read_recipe
from shardfit.recipes.recipe import Recipe
from shardfit.storage import Location
from shardfit.storage.cache import cache_place
from shardfit.storage.disk import explaining_storage_faults
from shardfit.storage.place import Place
from shardfit.tables.columns import Columns, ReadSettings
from shardfit.tables.frames import each_partition
from shardfit.tables.header import Header, name_key
from shardfit.tables.ingest import ROW, Listing, Source, read_partition
from shardfit.tables.sampling import sample_files
from shardfit.tables.selection import Selection
from shardfit.tables.values import as_category
from shardfit_cluster import ClusterOptions, Progress

_MOST_LEVELS = 5


def write_profile(
    data: str,
    target: str,
    out: Location,
    recipe_file: Location | Mapping[str, Any] | None,
    cache: Location | None,
    options: ClusterOptions,
    progress: Progress,
) -> None:
    page, listing = Place.at(out), Listing.of(data)
    if not page.name.lower().endswith((".html", ".htm")):
        raise InputError(f"{page} is not the name of a web page. End --out with .html.")
    if any(page.is_same_as(Place.at(file.url)) for file in listing.files):
        raise InputError(f"{page} is the table to profile. Writing there would lose it.")
    if page.exists() and not page.is_file():
        raise InputError(f"{page} is a folder. Give --out the name of a file.")
    recipe = None if recipe_file is None else read_recipe(recipe_file)
    settings = recipe.read if recipe else ReadSettings()
    with progress.stage("judge the columns"):
        drawn = sample_files(listing.files, settings)
        sample = drawn.table
        # Rows are numbered in a column of that name.
        names = [name for name in sample.column_names if name != ROW]
        target = names[Header(names, listing.name).position(target)]
        if not len(sample):
            raise InputError(f"{listing.name} has no rows to profile.")
        focus = _focus(target, sample[target], recipe)
        aim = Column(target, "number" if focus is None else "category")
        columns = [
            aim if n == target else _column(profile_column(n, sample[n], drawn.share))
            for n in names
        ]
    source = Source.of(listing, _to_read(columns), settings, Selection())
    shared = None if cache is None and options.is_local else cache_place(cache, page)
    sizes = recipe.sizes if recipe else Sizes()
    with explaining_storage_faults():
        with open_batch(source, sizes, options, shared, progress) as batch:
            surveyor = Surveyor(columns, target, focus, batch.ingested.rows)
            survey = _survey(batch, surveyor)
        notes = batch.ingested.notes()
        if malformed := len(batch.ingested.malformed):
            notes.append(f"{malformed:,} malformed rows are left out.")
        with progress.stage("write the page"):
            page.write_bytes(ProfilePage(source.name, surveyor, survey, notes).html())


def _focus(target: str, cells: pa.ChunkedArray, recipe: Recipe | None) -> str | None:
    """The class to set columns against: the rarer of two, else the commonest. None for a number."""
    metric = None
    if recipe and name_key(recipe.target) == name_key(target):
        metric = "rmse" if recipe.reads_target_as_number else recipe.metric
    if choose_target(target, cells, metric).task == "regression":
        return None
    ranked = Counter(filter(None, as_category(cells).to_pylist())).most_common()
    return str(ranked[len(ranked) == 2][0])


def _column(profile: ColumnProfile) -> Column:
    levels = 0
    if profile.role == "path":
        depths = sorted(cell.count(profile.detail) + 1 for cell in profile.cells if cell)
        levels = min(_MOST_LEVELS, depths[len(depths) * 95 // 100])
    return Column(profile.name, profile.role, profile.detail, levels)


def _to_read(columns: list[Column]) -> Columns:
    numbers, dates = (tuple(c.name for c in columns if c.role == r) for r in ("number", "date"))
    text = tuple(c.name for c in columns if c.role not in ("number", "date"))
    return Columns(text, numbers, dates)


def _survey(batch: Batch, surveyor: Surveyor) -> Survey:
    with batch.progress.stage("survey", batch.ingested.rows):
        if batch.cluster:
            parts = each_partition(batch.ingested.frame(batch.place), surveyor)
            return batch.cluster.reduce("survey", parts, surveyor.merge)
        total: list[Survey] = []
        for number, item in enumerate(batch.ingested.items(batch.place)):
            total = [surveyor.merge([*total, surveyor(read_partition(item), number)])]
        return total[0]
