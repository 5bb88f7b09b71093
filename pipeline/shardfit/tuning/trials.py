"""Trying settings on the stored features, with the rows of the final score out of reach."""

from collections import ChainMap, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from time import perf_counter

import numpy as np

from shardfit.errors import InputError
from shardfit.features.blocks import Block
from shardfit.features.stage import Featurized
from shardfit.metrics import METRICS, Numbers
from shardfit.models.model import Model, Problem, Training
from shardfit.models.penalised import Penalised
from shardfit.models.stage import ModelStage, Trained
from shardfit.models.threads import in_threads
from shardfit.prepare.folds import FEWEST_FOLDS, Scheme
from shardfit.prepare.stage import Prepared
from shardfit.storage.cache import Stored, key_of
from shardfit.storage.place import Place
from shardfit.training.trainer import Trainer

_SMALL_TABLE = 50_000
_PREVIEW_SHARE = 0.25
_TRAINING_ROWS_SCORED = 50_000


@dataclass(frozen=True)
class Outcome:
    """Scores on rows that were trained on and on rows that weren't, or why there are none."""

    training: float | None = None
    validation: float | None = None
    failure: str | None = None


@dataclass(frozen=True)
class Round:
    outcomes: list[Outcome]
    seconds: float


def without_first_fold(prepared: Prepared) -> Prepared:
    """The other folds, which a small table holds out in turn, and a large one only the first of."""
    kept = [block for block in prepared.blocks if block.fold > prepared.splits[0]]
    folds = sorted({block.fold for block in kept})
    if len(folds) < FEWEST_FOLDS:
        raise InputError(
            f"Tuning keeps one fold for the final score and searches on at least {FEWEST_FOLDS} "
            f"others, but the rows fill only {len(folds) + 1}. Raise validation.folds."
        )
    blocks = tuple(replace(block, fold=folds.index(block.fold)) for block in kept)
    splits = len(folds) if prepared.rows < _SMALL_TABLE else 1
    return replace(prepared, blocks=blocks, scheme=Scheme((1 / len(folds),) * len(folds), splits))


@dataclass(frozen=True)
class Bench:
    """Where trials run. Every round is a cached stage, which is what lets a search resume."""

    trainer: Trainer
    prepared: Prepared
    featurized: Stored[Featurized]

    def try_out(
        self, name: str, candidates: Sequence[Model], settled: Mapping[str, Model], preview: bool
    ) -> Round:
        """Fit candidates side by side. A preview is on one split, or on a share of the rows."""
        inputs = self._inputs(candidates[0], settled)

        def build(place: Place) -> Round:
            started = perf_counter()
            paths = defaultdict(list)
            for at, model in enumerate(candidates):
                is_lane = isinstance(model, Penalised)
                paths[model.model_dump_json(exclude={"alpha"}) if is_lane else at].append(at)

            def fit(path: list[int]) -> dict[int, Outcome]:
                outcomes = self._path(name, [candidates[at] for at in path], inputs, preview)
                return dict(zip(path, outcomes, strict=True))

            found = ChainMap(*in_threads(fit, paths.values(), len(paths)))
            return Round([found[at] for at in sorted(found)], perf_counter() - started)

        title = f"{'preview' if preview else 'try'} {name}"
        key = self._key(name, candidates, inputs)
        return self.trainer.cache.stage(title, key, Round, build).facts

    def _inputs(self, model: Model, settled: Mapping[str, Model]) -> dict[str, Stored[Trained]]:
        return {name: self._cross_fit(name, settled) for name in model.reads if name in settled}

    def _cross_fit(self, name: str, settled: Mapping[str, Model]) -> Stored[Trained]:
        """A model that candidates stack on, fitted without the first fold as they are."""
        inputs = self._inputs(settled[name], settled)

        def build(place: Place) -> Trained:
            with self.trainer.cache.scratch() as scratch:
                stage = self._stage(name, settled[name], inputs, place, is_stacked_on=True)
                return stage.run(self._training(name, inputs, scratch))

        key = self._key(name, [settled[name]], inputs)
        return self.trainer.cache.stage(f"cross-fit {name}", key, Trained, build)

    def _path(
        self, name: str, models: list[Model], inputs: dict[str, Stored[Trained]], preview: bool
    ) -> list[Outcome]:
        with self.trainer.cache.scratch() as scratch:
            stages = [
                self._stage(name, m, inputs, scratch / f"candidate-{at}")
                for at, m in enumerate(models)
            ]
            try:
                return _fit_together(stages, self._training(name, inputs, scratch), preview)
            except InputError as error:
                failure = str(error)
        if len(models) == 1:
            return [Outcome(failure=failure)]
        return [self._path(name, [model], inputs, preview)[0] for model in models]

    def _key(
        self, name: str, models: Sequence[Model], inputs: Mapping[str, Stored[Trained]]
    ) -> str:
        recipe, upstream = self.trainer.recipe, [stage.key for stage in inputs.values()]
        return key_of(self.featurized.key, upstream, name, models, recipe.seed, recipe.metric)

    def _stage(
        self,
        name: str,
        model: Model,
        inputs: Mapping[str, Stored[Trained]],
        place: Place,
        is_stacked_on: bool = False,
    ) -> ModelStage:
        places = self.featurized.place, [stage.place for stage in inputs.values()], place
        metric = self.trainer.recipe.metric
        return ModelStage(
            name, model, metric, is_stacked_on, self.prepared, *places, is_scored=False
        )

    def _training(
        self, name: str, inputs: Mapping[str, Stored[Trained]], scratch: Place
    ) -> Training:
        trainer, target = self.trainer, self.prepared.target
        widths = self.featurized.facts.widths | {n: s.facts.outputs for n, s in inputs.items()}
        at_hand = trainer.cluster, trainer.progress, scratch
        return Training(
            name, trainer.recipe.seed, target, widths, *at_hand, features=self.featurized.place
        )


def _fit_together(stages: list[ModelStage], training: Training, preview: bool) -> list[Outcome]:
    """Fit models that differ at most in `alpha`, as lanes of the same passes."""
    first = stages[0]
    training = first.narrow(training)
    plans = [_problems(stage, training.scratch, preview) for stage in stages]
    lanes = [
        replace(problem, is_first=False, penalty_scale=_alpha(stage) / _alpha(first))
        for of_one_split in zip(*plans, strict=True)
        for stage, (problem, _) in zip(stages, of_one_split, strict=True)
    ]
    first.model.fit(lanes, training)
    tasks = [task for plan in plans for task in plan]
    totals = training.cluster.map(f"score {first.name}", _totals, tasks, first)
    by_stage = np.reshape(totals, (len(stages), -1, *np.shape(totals[0]))).sum(axis=1)
    metric, threshold = METRICS[first.metric], first.model.threshold
    return [
        Outcome(metric.score(seen, threshold), metric.score(unseen, threshold))
        for seen, unseen in by_stage
    ]


def _problems(
    stage: ModelStage, scratch: Place, preview: bool
) -> list[tuple[Problem, list[Block]]]:
    """For each split, what to fit and the blocks to validate on."""
    problems, unseen = stage.plan(scratch)
    if preview:
        share = _PREVIEW_SHARE if len(problems) == 1 else 1
        problems = [problems[0].sample(share * problems[0].rows)]
    return [
        (problem, [b for each in unseen if each.fitted == problem.place for b in each.blocks])
        for problem in problems
    ]


def _totals(task: tuple[Problem, list[Block]], stage: ModelStage) -> Numbers:
    """The metric's totals on some of the training rows, and on the validation rows."""
    (problem, unseen), target, metric = task, stage.prepared.target, METRICS[stage.metric]
    fitted = stage.model.open(problem.place, target)

    def of_block(block: Block) -> Numbers:
        views, encoded, weights = replace(block, recode=None).load()
        truth = target.decode(encoded) if metric.task == "regression" else encoded.astype("f8")
        predicted = target.decode(fitted(views)[:, : target.outputs])
        return metric.totals(truth, predicted, weights.astype("f8"))

    seen = problem.sample(min(_TRAINING_ROWS_SCORED, sum(block.rows for block in unseen))).blocks
    return np.array([np.sum([of_block(b) for b in blocks], axis=0) for blocks in (seen, unseen)])


def _alpha(stage: ModelStage) -> float:
    return stage.model.alpha if isinstance(stage.model, Penalised) else 1.0
