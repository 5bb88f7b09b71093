"""One `blend` command: align the runs' predictions, weigh them, and store a run of runs."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import accumulate

import numpy as np
import pyarrow as pa

from shardfit import run_folder
from shardfit.ensemble import ranges
from shardfit.ensemble.blend import Blended, Blender
from shardfit.ensemble.pipeline import Design
from shardfit.errors import InputError
from shardfit.experiments.alignment import align
from shardfit.experiments.members import blend_recipe, by_name, check_blendable
from shardfit.features.featurizer import STATE_FILE
from shardfit.models.held_out import HeldOut, predictions_file
from shardfit.predicting import watch
from shardfit.prepare.stage import BlockRows
from shardfit.prepare.target import NumberTarget
from shardfit.recipes.file import to_toml
from shardfit.recipes.needs import MEMORY_TO_PREDICT, packages
from shardfit.report.run_page import write_report
from shardfit.run_folder import MODEL, PREDICTIONS, TRAINED_ROWS, ModelResult, Results
from shardfit.serving.run import Run
from shardfit.settings import BLEND
from shardfit.storage import Location
from shardfit.storage.cache import cache_place, open_cache
from shardfit.storage.disk import explaining_storage_faults
from shardfit.storage.place import Place
from shardfit.training.first_fold import ON_FIRST_FOLD, OTHER_SPLIT, score_first_fold
from shardfit.training.publishing import class_results, copy_files, files_under, stamped
from shardfit_cluster import Cluster, ClusterOptions, Needs, Progress, connect


def blend_runs(
    given: Sequence[Run],
    out: Location,
    mean: bool,
    cache: Location | None,
    options: ClusterOptions,
    progress: Progress,
) -> Run:
    check_blendable(given)
    runs, run, first = by_name(given), Place.at(out), given[0].manifest
    shared = cache_place(cache, run)
    for outer, inner in [(run, shared), *((member.place, run) for member in given)]:
        if f"{inner.url}/".startswith(f"{outer.url}/"):
            raise InputError(f"{inner} can't be inside the run {outer}. Choose another folder.")
    needs = Needs(packages(), MEMORY_TO_PREDICT, [shared.url, run.url])

    with explaining_storage_faults(), run_folder.claim(run), ExitStack() as stack:
        store = stack.enter_context(open_cache(shared, None, progress))
        scratch = stack.enter_context(store.scratch())
        cluster = stack.enter_context(connect(options, progress, needs=needs))
        with progress.stage("align"):
            blocks = align(runs, cluster, scratch)
        with progress.stage(BLEND):
            blended, scores = _weigh(runs, blocks, mean, cluster, scratch)
        designs = {name: member.manifest.design for name, member in runs.items()}
        design = Design(blend_recipe(runs), first.design.target, (), blended.blend, designs)
        with progress.stage("save"):
            checksums = _save(runs, design, blocks, cluster, scratch, run)
        results = _results(runs, design, blended, scores, progress)
        manifest = stamped(BLEND, first.data, first.data_fingerprint, results, design, checksums)
        write_report(run, manifest)
        stack.close()
        run_folder.finish(run, manifest)
    return Run(run, manifest)


def _weigh(
    runs: Mapping[str, Run], blocks: list[BlockRows], mean: bool, cluster: Cluster, scratch: Place
) -> tuple[Blended, dict[str, float]]:
    """The blend, and each member's score on the rows that the blend is scored on."""
    design = next(iter(runs.values())).manifest.design
    blender = Blender({name: scratch / name for name in runs}, design.target, design.recipe.metric)
    rows = {block.number: block.rows for block in blocks}
    blended = blender.fit(rows, cluster, scratch / BLEND, equal=mean)
    if not any(ON_FIRST_FOLD in run.results.notes for run in runs.values()):
        return blended, {name: run.results.score for name, run in runs.items()}
    places = {name: scratch / name for name in (*runs, BLEND)}
    metric = design.recipe.metric
    scored = score_first_fold(places, blocks, design.target, metric, cluster, scratch / "_first")
    return replace(scored[BLEND], blend=blended.blend), {n: scored[n].score for n in runs}


def _save(
    runs: Mapping[str, Run],
    design: Design,
    blocks: list[BlockRows],
    cluster: Cluster,
    scratch: Place,
    out: Place,
) -> dict[str, str]:
    """Write all but the report and the manifest, and return the model's checksums."""
    own = scratch / "_own"
    (own / STATE_FILE).write_arrays({"no/features": np.zeros(0)})
    _merged_watch(list(runs.values()), design).write(own)
    if isinstance(design.target, NumberTarget):
        _fit_ranges(design, blocks, scratch).write(own)
    copies = files_under({MODEL: own})
    copies |= files_under({f"{PREDICTIONS}/{n}": scratch / n / PREDICTIONS for n in (*runs, BLEND)})
    for name, run in runs.items():
        for path in run.manifest.checksums:
            copies[f"{MODEL}/{name}{path.removeprefix(MODEL)}"] = run.place / path
    # Rows are remembered by a hash of the columns that are read.
    read = design.recipe.columns("predict")
    alike = [run for run in runs.values() if run.manifest.design.recipe.columns("predict") == read]
    if alike:
        copies |= files_under({TRAINED_ROWS: alike[0].place / TRAINED_ROWS})
    (out / run_folder.RECIPE).write_bytes(to_toml(design.recipe).encode())
    return copy_files(copies, out, cluster)


def _merged_watch(runs: list[Run], design: Design) -> watch.Watch:
    """Each column is watched as by a member that reads it the way the blend does."""
    columns, states = design.recipe.columns("predict"), {}
    for run in runs:
        recipe = run.manifest.design.recipe
        member, own = watch.Watch.read(run.place / MODEL, recipe), recipe.columns("predict")
        for name, state in zip(member.names, member.states, strict=True):
            if name not in states or (name in own.text) == (name in columns.text):
                states[name] = state
    return watch.Watch(columns.required, [states[name] for name in columns.required])


def _fit_ranges(design: Design, blocks: list[BlockRows], scratch: Place) -> ranges.Ranges:
    before = accumulate((block.rows for block in blocks), initial=0)
    wanted = [block for block, rows in zip(blocks, before, strict=False) if rows < ranges.MOST_ROWS]
    target, names = design.target, [BLEND, *design.members]
    held = {
        name: [HeldOut.read(predictions_file(scratch / name, b.number), target) for b in wanted]
        for name in names
    }
    truth = np.concatenate([each.truth for each in held[BLEND]])
    some = np.random.default_rng(0).permutation(len(truth))[: ranges.MOST_ROWS]
    encoded = {n: target.encode(np.vstack([h.predicted for h in held[n]])[some]) for n in names}
    errors = target.encode(truth[some]) - encoded.pop(BLEND)[:, 0]
    return ranges.Ranges.fit(ranges.Clues.of(pa.table({}), {}, encoded, design.blend), errors)


def _results(
    runs: Mapping[str, Run],
    design: Design,
    blended: Blended,
    scores: Mapping[str, float],
    progress: Progress,
) -> Results:
    first = next(iter(runs.values())).results
    notes = {note for run in runs.values() for note in run.results.notes}
    models = {
        name: ModelResult(
            "run", scores[name], blended.blend.weights[name], sum(run.results.seconds.values()), []
        )
        for name, run in runs.items()
    }
    return Results(
        first.metric,
        blended.score,
        blended.baseline,
        first.validation,
        first.rows | {"held_out": blended.rows},
        models,
        dict(progress.seconds),
        [],
        [note for note in (ON_FIRST_FOLD, OTHER_SPLIT) if note in notes],
        class_results(design.target, blended),
    )
