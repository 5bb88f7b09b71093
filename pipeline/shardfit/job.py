"""One `train` command: check what can be checked, take the folders and a cluster, and train."""

import os
from contextlib import ExitStack

from pydantic import ByteSize, TypeAdapter, ValidationError

from shardfit import run_folder
from shardfit.api import Location
from shardfit.batch import Batch, rows_to_predict
from shardfit.cache import cache_place, open_cache
from shardfit.errors import InputError
from shardfit.publishing import copy_out, design_of, manifest_of
from shardfit.recipe import Recipe
from shardfit.resources import explaining_storage_faults, memory_per_worker, packages
from shardfit.run import Run
from shardfit.storage import Place
from shardfit.tables.ingest import Source
from shardfit.tables.writing import write_table
from shardfit.training import Trainer
from shardfit_cluster import ClusterOptions, Needs, Progress, connect


def run_job(
    data: Location,
    recipe: Recipe,
    preset: str,
    out: Location,
    predict: Location | None,
    cache: Location | None,
    cache_limit: str,
    options: ClusterOptions,
    progress: Progress,
) -> Run:
    source = Source.find(os.fspath(data), recipe.columns("train"), recipe.read)
    to_predict = None if predict is None else rows_to_predict(os.fspath(predict), recipe)
    run, limit = Place.at(out), _parse_size(cache_limit)
    stages_place = cache_place(cache, run)
    if f"{stages_place.url}/".startswith(f"{run.url}/"):
        raise InputError(f"--cache can't be inside the run {run}, which keeps only its results.")
    needs = Needs(packages(), memory_per_worker(recipe, source), [stages_place.url, run.url])

    with explaining_storage_faults(), run_folder.claim(run), ExitStack() as stack:
        store = stack.enter_context(open_cache(stages_place, limit, progress))
        scratch = stack.enter_context(store.scratch())
        cluster = stack.enter_context(connect(options, progress, needs=needs))
        # Read first, so that a malformed row is found before the training and not after it.
        size = recipe.sizes.partition_bytes
        batch = to_predict and Batch.read(to_predict, size, scratch, cluster, progress)

        trainer = Trainer(recipe, store, cluster, progress)
        stages = trainer.train(source)
        with progress.stage("save"):
            checksums = copy_out(trainer, source, stages, run)
        if batch:
            predictions = batch.predictions(design_of(recipe, stages), run / run_folder.MODEL)
            write_table((run / run_folder.SUBMISSION).url, predictions)
        (run / run_folder.PERFORMANCE).write_bytes(cluster.performance_report().encode())
        manifest = manifest_of(trainer, source, stages, preset, checksums)
        # Last of all, so that a command that is killed while it tidies up can still be repeated.
        stack.close()
        run_folder.finish(run, manifest)
    return Run(run, manifest)


def _parse_size(size: str) -> int:
    try:
        return TypeAdapter(ByteSize).validate_python(size)
    except ValidationError:
        raise InputError(f"--cache-limit must be a size such as 20GB, not {size!r}.") from None
