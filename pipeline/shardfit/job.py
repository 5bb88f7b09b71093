"""One `train` command: check what can be checked, take the folders and a cluster, and train."""

import os
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

from pydantic import ByteSize, TypeAdapter, ValidationError

from shardfit import run_folder
from shardfit.errors import InputError
from shardfit.inference.request import Request
from shardfit.predicting.batch import Batch, rows_to_predict
from shardfit.recipes.needs import MEMORY_TO_PREDICT, memory_per_worker, packages
from shardfit.recipes.recipe import Recipe
from shardfit.report.run_page import write_report
from shardfit.serving.run import Run
from shardfit.storage import Location
from shardfit.storage.cache import cache_place, open_cache
from shardfit.storage.disk import explaining_storage_faults
from shardfit.storage.place import Place
from shardfit.tables.ingest import Listing, Source
from shardfit.tables.spooling import spool
from shardfit.tables.writing import write_table
from shardfit.training.frozen_files import list_files, remembering
from shardfit.training.keepsakes import write_keepsakes
from shardfit.training.publishing import copy_out, design_of, manifest_of
from shardfit.training.trainer import Trainer, training_source
from shardfit_cluster import ClusterOptions, Needs, Progress, connect


@dataclass(frozen=True)
class _Plan:
    """`notes` join the run's results."""

    recipe: Recipe
    source: Source
    to_predict: Source | None
    notes: list[str]


def run_job(
    data: Any,
    request: Request,
    preset: str,
    out: Location,
    predict: Location | None,
    cache: Location | None,
    cache_limit: str,
    options: ClusterOptions,
    progress: Progress,
) -> Run:
    """`data` is a location or a dataframe."""
    given = None if request.recipe is None else request.apply(request.recipe).for_preset(preset)
    run, limit = Place.at(out), _parse_size(cache_limit)

    def plan_for(listing: Listing) -> _Plan:
        return _plan(listing, request, given, preset, predict, progress)

    # Files are checked before anything starts. A dataframe becomes files once there are workers.
    plan, path = None, os.fspath(data) if isinstance(data, str | os.PathLike) else None
    if path is not None:
        listing, late = list_files(path, run)
        plan = plan_for(listing)
        if late:
            plan.notes.append(
                f"Files that arrived after this run first started are left out: {late}."
            )
    stages_place = cache_place(cache, run)
    if f"{stages_place.url}/".startswith(f"{run.url}/"):
        raise InputError(f"--cache can't be inside the run {run}, which keeps only its results.")
    memory = memory_per_worker(plan.recipe, plan.source) if plan else MEMORY_TO_PREDICT
    needs = Needs(packages(), memory, [stages_place.url, run.url])

    with explaining_storage_faults(), run_folder.claim(run), ExitStack() as stack:
        if path is not None:
            stack.enter_context(remembering(path, listing, run))
        store = stack.enter_context(open_cache(stages_place, limit, progress))
        scratch = stack.enter_context(store.scratch())
        cluster = stack.enter_context(connect(options, progress, needs=needs))
        if plan is None:
            with progress.stage("store the dataframe"):
                listing = spool(data, scratch / "frame", cluster)
            plan = plan_for(listing)
        recipe, source = plan.recipe, plan.source
        # Read first, so that a malformed row is found before the training and not after it.
        size = recipe.sizes.partition_bytes
        batch = plan.to_predict and Batch.read(plan.to_predict, size, scratch, cluster, progress)

        trainer = Trainer(recipe, store, cluster, progress)
        stages = trainer.train(source)
        with progress.stage("save"):
            checksums = copy_out(trainer, source, stages, run)
            checksums |= write_keepsakes(trainer, stages, run)
        if batch:
            predictions = batch.predictions(design_of(recipe, stages), run / run_folder.MODEL)
            write_table((run / run_folder.SUBMISSION).url, predictions)
        (run / run_folder.PERFORMANCE).write_bytes(cluster.performance_report().encode())
        manifest = manifest_of(trainer, source, stages, preset, checksums)
        notes = [*plan.notes, *manifest.results.notes]
        manifest = replace(manifest, results=replace(manifest.results, notes=notes))
        with progress.stage("report"):
            write_report(run, manifest, trainer, stages)
        # Last of all, so that a command that is killed while it tidies up can still be repeated.
        stack.close()
        run_folder.finish(run, manifest)
    return Run(run, manifest)


def _plan(
    listing: Listing,
    request: Request,
    recipe: Recipe | None,
    preset: str,
    predict: Location | None,
    progress: Progress,
) -> _Plan:
    notes = []
    if recipe is None:
        choices = request.infer(
            listing, None if predict is None else Listing.of(os.fspath(predict))
        )
        recipe, notes = request.apply(choices.recipe).for_preset(preset), choices.warnings
        for line in choices.lines():
            progress.note(line)
    source = training_source(listing, recipe)
    if source.selection:
        notes.append(f"Training read {source.selection.describe()}.")
    to_predict = None if predict is None else rows_to_predict(os.fspath(predict), recipe)
    return _Plan(recipe, source, to_predict, notes)


def _parse_size(size: str) -> int:
    try:
        return TypeAdapter(ByteSize).validate_python(size)
    except ValidationError:
        raise InputError(f"--cache-limit must be a size such as 20GB, not {size!r}.") from None
