"""One `tune` command: train as given, search each model in turn, and train with the winners."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace

from shardfit.errors import InputError
from shardfit.models.model import Model
from shardfit.recipes.needs import memory_per_worker, packages
from shardfit.recipes.recipe import Recipe
from shardfit.recipes.tuning import Range, Trial, Tuned, with_choice
from shardfit.storage import Location
from shardfit.storage.cache import open_cache
from shardfit.storage.disk import explaining_storage_faults
from shardfit.storage.place import Place
from shardfit.tables.ingest import Listing
from shardfit.training.first_fold import folded_by
from shardfit.training.trainer import Stages, Trainer, training_source
from shardfit.tuning.ranges import ranges_of
from shardfit.tuning.search import Search
from shardfit.tuning.trials import Bench, Round, without_first_fold
from shardfit.tuning.writing import with_winners
from shardfit_cluster import ClusterOptions, Needs, Progress, connect


def run_tuning(
    data: Location,
    recipe: Recipe,
    written: str,
    out: Place,
    cache: Place,
    options: ClusterOptions,
    progress: Progress,
) -> Tuned:
    _check_free(out)
    ranges = ranges_of(recipe)
    source = training_source(Listing.of(os.fspath(data)), recipe)
    needs = Needs(packages(), memory_per_worker(recipe, source), [cache.url])
    with (
        explaining_storage_faults(),
        open_cache(cache, None, progress) as store,
        connect(options, progress, needs=needs) as cluster,
    ):
        unrefitted = recipe.model_copy(update={"refit": False, "tuned": None})
        trainer = Trainer(unrefitted, store, cluster, progress)
        before = trainer.train(source)
        models, trials = _search(trainer, before, ranges)
        winning = replace(trainer, recipe=unrefitted.model_copy(update={"models": models}))
        final = winning.on_first_fold(winning.train(source)).blended.facts
        tuned = Tuned(
            metric=recipe.metric,
            score=final.score,
            untuned_score=trainer.on_first_fold(before).blended.facts.score,
            rows=final.rows,
            scheme=before.validated.prepared.facts.scheme.describe(),
            validation=recipe.splitting,
            folded_by=folded_by(recipe),
            trials=tuple(trials),
        )
        _check_free(out)
        out.write_bytes(with_winners(written, recipe, tuned).encode())
    return tuned


def _search(
    trainer: Trainer, stages: Stages, ranges: dict[str, dict[str, Range]]
) -> tuple[dict[str, Model], list[Trial]]:
    """A model is searched on its inputs' winners, for an even share of the time that is left."""
    recipe, fit = trainer.recipe, stages.validated
    bench = Bench(trainer, without_first_fold(fit.prepared.facts), fit.featurized)
    models: dict[str, Model] = dict(recipe.models)
    seconds, trials = (recipe.tune and recipe.tune.seconds) or math.inf, []
    for done, name in enumerate(ranges):

        def try_out(candidates: Sequence[Model], preview: bool, name: str = name) -> Round:
            return bench.try_out(name, candidates, models, preview)

        search = Search(name, ranges[name], recipe, try_out)
        trials += search.run(seconds / (len(ranges) - done))
        seconds -= search.seconds
        winner = next(trial for trial in reversed(trials) if trial.won)
        models[name] = with_choice(models[name], winner.settings)
    return models, trials


def _check_free(out: Place) -> None:
    with out.reaching():
        if out.exists():
            raise InputError(f"{out} exists, and tuning won't replace it. Choose a new --out.")
