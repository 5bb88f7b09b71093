"""A recipe: everything about a job that isn't its data."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Self

from pydantic import BeforeValidator, Field

from shardfit.errors import InputError, suggest
from shardfit.features.feature import Feature
from shardfit.features.registry import AnyFeature
from shardfit.models.registry import AnyModel
from shardfit.prepare.preparation import Preparation
from shardfit.recipes.tuning import Tune, Tuned
from shardfit.settings import Name, OneOrMore, Role, Settings, one_of

PRESETS = "fast", "balanced", "best"


class Preset(Settings):
    """The models to train, which a plain list also gives. `refit` is a default for the recipe's."""

    models: OneOrMore[str]
    refit: bool | None = None


def _as_table(preset: object) -> object:
    return {"models": preset} if isinstance(preset, str | list | tuple) else preset


class Recipe(Preparation):
    """A blend of runs has its members' recipes in `blend_of`, and no features or models."""

    refit: bool | None = None
    seed: int = Field(0, ge=0, lt=2**32)
    features: dict[Name, AnyFeature] = Field(default_factory=dict)
    models: dict[Name, AnyModel] = Field(default_factory=dict)
    presets: dict[
        Annotated[str, one_of(PRESETS)], Annotated[Preset, BeforeValidator(_as_table)]
    ] = Field(default_factory=dict)
    tune: Tune | None = None
    tuned: Tuned | None = None
    blend_of: dict[Name, "Recipe"] | None = None

    def model_post_init(self, context: object) -> None:
        if not self.blend_of:
            for key in ("features", "models"):
                if not getattr(self, key):
                    fault = "can't be empty" if key in self.model_fields_set else "key is required"
                    raise ValueError(f"{key}: This {fault}.")
            self._check_models()
        self._check_columns()
        if self.tune:
            self.tune.check(self.models)

    def for_preset(self, preset: str) -> Self:
        """The recipe with just the models that a preset trains, inputs first."""
        if preset not in PRESETS:
            raise InputError(f"There is no preset {preset!r}. {suggest(preset, PRESETS)}")
        if self.blend_of:
            raise InputError(
                "This is the recipe of a blend of runs. Train each of those from its own recipe, "
                "and blend them again."
            )
        linear = [name for name, model in self.models.items() if model.is_linear and model.blend]
        unlisted = linear if preset == "fast" and linear else list(self.models)
        chosen = self.presets.get(preset, Preset(models=tuple(unlisted)))
        models = {name: self.models[name] for name in self.in_order(chosen.models)}
        refit = chosen.refit if self.refit is None else self.refit
        tuning = {
            "tune": self.tune and self.tune.of_models(models),
            "tuned": self.tuned and self.tuned.of_models(models),
        }
        return self.model_validate(
            dict(self) | tuning | {"models": models, "refit": refit, "presets": {}}
        )

    def in_order(self, models: Iterable[str]) -> list[str]:
        """These models and all that they stack on, each after its inputs."""
        names: list[str] = []
        for name in models:
            inputs = [each for each in self.models[name].reads if each in self.models]
            names += [*self.in_order(inputs), name]
        return list(dict.fromkeys(names))

    @property
    def stacked_on(self) -> set[str]:
        return {name for model in self.models.values() for name in model.reads} & {*self.models}

    @property
    def used_features(self) -> dict[str, Feature]:
        read = {name for model in self.models.values() for name in model.reads}
        return {name: feature for name, feature in self.features.items() if name in read}

    @property
    def rolls_up(self) -> bool:
        return super().rolls_up or any(each.rolls_up for each in (self.blend_of or {}).values())

    @property
    def refits(self) -> bool:
        return self.validation.time is not None if self.refit is None else self.refit

    @property
    def feature_reads(self) -> dict[str, Mapping[str, Role]]:
        return {f"features.{name}": feature.reads for name, feature in self.features.items()}

    @cached_property
    def _cleaned_roles(self) -> dict[str, Role]:
        return _shared_roles(self.blend_of.values()) if self.blend_of else super()._cleaned_roles

    def _check_models(self) -> None:
        for name, model in self.models.items():
            if name in self.features:
                raise ValueError(f"models.{name}: A feature has this name too. Rename one.")
            if self.task not in model.tasks:
                raise ValueError(
                    f"models.{name}: The metric {self.metric} is for {self.task}, "
                    f"which a model of the kind {model.kind!r} can't do."
                )
            if model.root and self.takes_negative_targets:
                raise ValueError(f"models.{name}.root: This needs the metric rmsle or a transform.")
            for each in model.reads:
                if each not in self.features and each not in self.models:
                    cure = suggest(each, [*self.features, *self.models])
                    raise ValueError(
                        f"models.{name}: There is no feature or model {each!r}. {cure}"
                    )
            try:
                model.check_inputs(self.features, self.models)
            except ValueError as error:
                raise ValueError(f"models.{name}: {error}") from None
        try:
            TopologicalSorter({name: m.reads for name, m in self.models.items()}).prepare()
        except CycleError as error:
            raise ValueError(f"models: {' -> '.join(error.args[1])} stack on each other.") from None
        listed = {name: preset.models for name, preset in self.presets.items()}
        for key, names in {"models": tuple(self.models), **listed}.items():
            key = f"presets.{key}" if key in PRESETS else key
            for name in names:
                if name not in self.models:
                    raise ValueError(
                        f"{key}: There is no model {name!r}. {suggest(name, self.models)}"
                    )
            if not any(self.models[name].is_blended for name in names):
                raise ValueError(f"{key}: None of these models is blended. Add one that is.")


def _shared_roles(recipes: Iterable[Recipe]) -> dict[str, Role]:
    """Where they disagree, a column is read as text, which each can still read in its own way."""
    roles: dict[str, Role] = {}
    for recipe in recipes:
        for name in recipe._cleaned_roles:
            role = recipe._input_roles[name]
            roles[name] = role if roles.get(name, role) == role else "text"
    return roles
