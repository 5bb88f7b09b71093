"""Training, from files to a finished run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from pathlib import PurePath

from shardfit.ensemble.blend import Blended, Blender
from shardfit.errors import InputError
from shardfit.features.stage import Featurized, featurize
from shardfit.models.model import Training
from shardfit.models.stage import ModelStage, Trained
from shardfit.prepare.preparation import Preparation
from shardfit.prepare.stage import Prepared, prepare
from shardfit.recipes.recipe import Recipe
from shardfit.settings import BLEND
from shardfit.storage.cache import Cache, Stored, key_of
from shardfit.storage.disk import make_room
from shardfit.storage.place import Place
from shardfit.tables.ingest import Ingested, Listing, Source, ingest
from shardfit.tables.selection import Selection
from shardfit.training.first_fold import ON_FIRST_FOLD, OTHER_SPLIT, folded_by, score_first_fold
from shardfit_cluster import Cluster, Progress


@dataclass(frozen=True)
class Fit:
    """The stages from cleaning to the models, for one way of holding rows out."""

    prepared: Stored[Prepared]
    featurized: Stored[Featurized]
    models: Mapping[str, Stored[Trained]]


@dataclass(frozen=True)
class Stages:
    """Scores come from `validated`. The run keeps the models of `shipped`, which may be a refit."""

    fingerprints: list[str]
    ingested: Stored[Ingested]
    validated: Fit
    blended: Stored[Blended]
    shipped: Fit
    notes: tuple[str, ...] = ()


def training_source(listing: Listing, recipe: Recipe) -> Source:
    """The rows to train on: those that the recipe's `read.where` and `read.sample` choose."""
    read = recipe.read
    selection = Selection(read.where, read.sample, recipe.validation.seed, recipe.key)
    return Source.of(listing, recipe.columns("train"), read, selection)


@dataclass(frozen=True)
class Trainer:
    """Runs a recipe's stages. Each is keyed by all that it depends on, and by nothing else."""

    recipe: Recipe
    cache: Cache
    cluster: Cluster
    progress: Progress
    refit_of: Prepared | None = None

    def train(self, source: Source) -> Stages:
        fingerprints = source.fingerprints()
        ingested = self._ingest(source, fingerprints)
        validated = self.fit(source, ingested)
        blended = self._blend(validated.prepared.facts, validated.models)
        stages = Stages(fingerprints, ingested, validated, blended, shipped=validated)
        if self.recipe.refits:
            stages = replace(stages, shipped=self._refit(source, stages))
        if not (tuned := self.recipe.tuned):
            return stages
        split = self.recipe.splitting, validated.prepared.facts.scheme.describe()
        if (*split, folded_by(self.recipe)) == (tuned.validation, tuned.scheme, tuned.folded_by):
            return self.on_first_fold(stages)
        return replace(stages, notes=(OTHER_SPLIT,))

    def on_first_fold(self, stages: Stages) -> Stages:
        """With every score taken from the rows that tuning keeps from its trials."""
        fit, prepared, blended = stages.validated, stages.validated.prepared.facts, stages.blended
        if len(prepared.splits) == 1:
            return stages
        scoring = {
            name: stage for name, stage in fit.models.items() if stage.facts.score is not None
        }
        places = {BLEND: blended.place} | {name: stage.place for name, stage in scoring.items()}
        with self.cache.scratch() as scratch:
            found = score_first_fold(
                places, prepared.blocks, prepared.target, self.recipe.metric, self.cluster, scratch
            )
        rescored = {
            name: replace(stage, facts=replace(stage.facts, score=found[name].score))
            for name, stage in scoring.items()
        }
        return replace(
            stages,
            validated=replace(fit, models={**fit.models, **rescored}),
            blended=replace(blended, facts=replace(found[BLEND], blend=blended.facts.blend)),
            notes=(ON_FIRST_FOLD,),
        )

    def fit(self, source: Source, ingested: Stored[Ingested], only: Sequence[str] = ()) -> Fit:
        prepared = self._prepare(source, ingested)
        featurized = self._featurize(prepared)
        models: dict[str, Stored[Trained]] = {}
        for name in self.recipe.in_order(only) if only else self.recipe.models:
            models[name] = self._fit(name, prepared, featurized, models)
        return Fit(prepared, featurized, models)

    def _refit(self, source: Source, stages: Stages) -> Fit:
        """A model without weight never predicts, unless another stacks on it."""
        validated, weights = stages.validated, stages.blended.facts.blend.weights
        models = {
            name: model.model_copy(update=validated.models[name].facts.chosen)
            for name, model in self.recipe.models.items()
        }
        recipe = self.recipe.model_copy(update={"models": models})
        again = replace(self, recipe=recipe, refit_of=validated.prepared.facts)
        return again.fit(source, stages.ingested, [name for name in weights if weights[name]])

    def _title(self, stage: str) -> str:
        return f"{stage} on all rows" if self.refit_of else stage

    def _ingest(self, source: Source, fingerprints: list[str]) -> Stored[Ingested]:
        size = self.recipe.sizes.partition_bytes
        # A path counts where it tells the delimiter, or its folders hold columns.
        paths = [(PurePath(file.name).suffixes, file.partitions) for file in source.files]
        key = key_of(fingerprints, paths, source.columns, source.settings, size)

        def build(place: Place) -> Ingested:
            ingested = ingest(source, place, size, self.cluster)
            if source.fingerprints() != fingerprints:
                raise InputError(f"{source.name} changed while it was read. Repeat the command.")
            return ingested

        return self.cache.stage("ingest", key, Ingested, build)

    def _prepare(self, source: Source, ingested: Stored[Ingested]) -> Stored[Prepared]:
        recipe = self.recipe
        settings = recipe.model_dump(include=set(Preparation.model_fields))
        beside: list[object] = [plan.fingerprint(source.folder) for plan in recipe.side_tables()]
        beside += [step.fingerprint(source.folder) for step in recipe.clean]
        key = key_of(ingested.key, beside, settings, recipe.feature_columns, bool(self.refit_of))

        def build(place: Place) -> Prepared:
            make_room(self.cache, ingested.facts.bytes)
            with self.cache.scratch() as scratch:
                return prepare(
                    recipe, source, ingested, self.cluster, place, scratch, self.refit_of
                )

        return self.cache.stage(self._title("prepare"), key, Prepared, build, ingested.facts.rows)

    def _featurize(self, prepared: Stored[Prepared]) -> Stored[Featurized]:
        features = self.recipe.used_features
        build = partial(featurize, features, prepared, self.cluster)
        key, rows = key_of(prepared.key, features), prepared.facts.rows
        return self.cache.stage(self._title("featurize"), key, Featurized, build, rows)

    def _fit(
        self,
        name: str,
        prepared: Stored[Prepared],
        featurized: Stored[Featurized],
        fitted: Mapping[str, Stored[Trained]],
    ) -> Stored[Trained]:
        recipe, model = self.recipe, self.recipe.models[name]
        inputs = {each: fitted[each] for each in model.reads if each in fitted}
        features = {each: recipe.features[each] for each in model.reads if each not in inputs}
        is_stacked_on = name in recipe.stacked_on
        upstream = prepared.key, features, [stage.key for stage in inputs.values()]
        key = key_of(upstream, name, model, recipe.seed, recipe.metric, is_stacked_on)
        widths = featurized.facts.widths | {n: stage.facts.outputs for n, stage in inputs.items()}

        def build(place: Place) -> Trained:
            with self.cache.scratch() as scratch:
                target, cluster = prepared.facts.target, self.cluster
                training = Training(
                    name, recipe.seed, target, widths, cluster, self.progress, scratch
                )
                places = featurized.place, [stage.place for stage in inputs.values()], place
                return ModelStage(
                    name, model, recipe.metric, is_stacked_on, prepared.facts, *places
                ).run(training)

        def will_do(trained: Trained) -> bool:
            """A fit that memory held to a sample is made again once there is more."""
            limits = (worker.memory_limit or inf for worker in self.cluster.workers)
            return not trained.cramped or sum(limits) <= min(trained.cramped)

        title, rows = self._title(f"fit {name}"), prepared.facts.rows
        stage = self.cache.stage(title, key, Trained, build, rows, will_do)
        stage = replace(stage, key=key_of(key, stage.facts.cramped))
        if stage.facts.score is not None:
            self.progress.score(name, recipe.metric, stage.facts.score)
        return stage

    def _blend(self, prepared: Prepared, models: Mapping[str, Stored[Trained]]) -> Stored[Blended]:
        chosen = [name for name, model in self.recipe.models.items() if model.is_blended]
        blender = Blender({n: models[n].place for n in chosen}, prepared.target, self.recipe.metric)
        rows = {b.number: b.rows for b in prepared.blocks if b.fold in prepared.splits}
        build = partial(blender.fit, rows, self.cluster)
        key = key_of([models[name].key for name in chosen])
        blended = self.cache.stage(BLEND, key, Blended, build)
        self.progress.score(BLEND, self.recipe.metric, blended.facts.score)
        return blended
