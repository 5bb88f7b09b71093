"""A recipe: everything about a job that isn't its data."""

from collections.abc import Iterable
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field, PositiveInt

from shardfit.errors import InputError, suggest
from shardfit.features.feature import Feature
from shardfit.features.registry import AnyFeature
from shardfit.metrics import METRICS, Task
from shardfit.models.registry import AnyModel
from shardfit.prepare.conditions import Condition, Conditions
from shardfit.prepare.flow import input_roles, named, same_column
from shardfit.prepare.folds import Validation
from shardfit.prepare.registry import AnyStep
from shardfit.prepare.relational.side_table import Plan, SideTable, plan_tables
from shardfit.prepare.step import LearnedStep, strictest
from shardfit.prepare.target import TRANSFORMS
from shardfit.settings import OneOrMore, Role, Settings
from shardfit.tables.columns import Columns, ReadSettings
from shardfit.tuning.settings import Tune, Tuned

PRESETS = "fast", "balanced", "best"
BLEND = "blend"


def _one_of(choices: Iterable[str]) -> AfterValidator:
    def check(name: str) -> str:
        if name not in choices:
            raise ValueError(f"{name!r} is not known. {suggest(name, choices)}")
        return name

    return AfterValidator(check)


def _check_name(name: str) -> str:
    """Names become folders."""
    if not (name[:1].isalpha() and name.replace("-", "_").isidentifier()) or name == BLEND:
        raise ValueError(
            f"{name!r} can't be a name. Use a letter and then letters, digits, _ or -, "
            f"and not {BLEND!r}."
        )
    return name


Name = Annotated[str, AfterValidator(_check_name)]


class Sizes(Settings):
    """How the data is cut up. Memory grows with these, and not with the number of rows."""

    partition_bytes: ByteSize = Field(ByteSize(32 * 2**20), ge=1024)
    block_rows: PositiveInt = 40_000


class Preset(Settings):
    """The models to train, which a plain list also gives. `refit` is a default for the recipe's."""

    models: OneOrMore[str]
    refit: bool | None = None


def _as_table(preset: object) -> object:
    return {"models": preset} if isinstance(preset, str | list | tuple) else preset


class Recipe(Settings):
    """A blend of runs has its members' recipes in `blend_of`, and no features or models."""

    target: str
    id: OneOrMore[str] | None = None
    key: str | None = Field(None, min_length=1)
    metric: Annotated[str, _one_of(METRICS)] = "rmse"
    transform: Annotated[str, _one_of(TRANSFORMS)] | None = None
    positive_from: float | None = None
    positive: str | None = None
    weight: str | None = None
    refit: bool | None = None
    keep: Conditions = ()
    seed: int = Field(0, ge=0, lt=2**32)
    read: ReadSettings = Field(default_factory=ReadSettings)
    validation: Validation = Field(default_factory=Validation)
    sizes: Sizes = Field(default_factory=Sizes)
    tables: dict[Name, SideTable] = Field(default_factory=dict)
    clean: tuple[AnyStep, ...] = ()
    features: dict[Name, AnyFeature] = Field(default_factory=dict)
    models: dict[Name, AnyModel] = Field(default_factory=dict)
    presets: dict[
        Annotated[str, _one_of(PRESETS)], Annotated[Preset, BeforeValidator(_as_table)]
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
    def feature_columns(self) -> list[str]:
        return list(dict.fromkeys(name for each in self.features.values() for name in each.reads))

    @property
    def grouping(self) -> tuple[str, ...]:
        """The columns whose values bring rows together, if any do."""
        return (self.key,) if self.key else ()

    @property
    def rolls_up(self) -> bool:
        members = (self.blend_of or {}).values()
        return any(step.reshapes for step in self.clean) or any(m.rolls_up for m in members)

    @property
    def splitting(self) -> Validation:
        """The validation in force: folds follow the key, unless they have a group of their own."""
        if self.validation.group or self.validation.column:
            return self.validation
        return self.validation.model_copy(update={"group": self.key})

    def side_tables(self) -> list[Plan]:
        return plan_tables(self.tables, self.clean, self.target)

    @property
    def conditions(self) -> list[Condition]:
        return [Condition.parse(written) for written in self.keep]

    @property
    def refits(self) -> bool:
        return self.validation.time is not None if self.refit is None else self.refit

    @property
    def task(self) -> Task:
        return METRICS[self.metric].task

    @property
    def reads_target_as_number(self) -> bool:
        return self.task == "regression" or self.positive_from is not None

    @property
    def target_transform(self) -> str:
        return self.transform or METRICS[self.metric].transform

    @property
    def takes_negative_targets(self) -> bool:
        transforms = self.target_transform, METRICS[self.metric].transform
        return all(TRANSFORMS[name].takes_negatives for name in transforms)

    def columns(self, purpose: Literal["train", "evaluate", "predict"]) -> Columns:
        """What to read from a table. A column is read as the same type for every purpose."""
        wanted = dict.fromkeys(self._cleaned_roles)
        if purpose != "predict":
            wanted |= dict.fromkeys(self._filter_roles())
        if purpose == "train":
            wanted |= dict.fromkeys(self._input_roles)
        roles = {name: self._input_roles[name] for name in wanted}
        text, numbers, dates = named(roles, "text"), named(roles, "number"), named(roles, "date")
        target = None if purpose == "predict" else self.target
        ids = (*(self.id or ()), *(self.grouping if self.rolls_up else ()))
        return Columns(text, numbers, dates, ids, target, self.reads_target_as_number)

    @cached_property
    def _cleaned_roles(self) -> dict[str, Role]:
        if self.blend_of:
            return _shared_roles(self.blend_of.values())
        uses = {f"features.{name}": feature.reads for name, feature in self.features.items()}
        return input_roles(self.clean, uses, self.grouping, self.target)

    @cached_property
    def _input_roles(self) -> dict[str, Role]:
        return strictest(self._cleaned_roles, self._filter_roles(), self.validation.reads)

    def _filter_roles(self) -> dict[str, Role]:
        """The columns that decide whether a row is scored, and how much it counts."""
        filters = [{c.column: c.role} for c in self.conditions if c.column != self.target]
        return strictest(*filters, {self.weight: "number"} if self.weight else {})

    def _check_columns(self) -> None:
        if any(same_column(name, self.target) for name in self.id or ()):
            raise ValueError(f"id: {self.target!r} is the target, so it can't be the id.")
        self.side_tables()
        self.columns("train")
        group = self.splitting.group
        for number, step in enumerate(self.clean, 1):
            if isinstance(step, LearnedStep) and group in step.reads:
                raise ValueError(
                    f"clean[{number}]: New rows bring new values of {group!r}, for which nothing "
                    "can have been learned. Make it the recipe's key, and use within_group."
                )
        role, other = ("number", "text") if self.reads_target_as_number else ("text", "number")
        if any(c.column == self.target and c.role == other for c in self.conditions):
            wanted = "a number" if role == "number" else "quoted text"
            raise ValueError(f"keep: Compare the target {self.target!r} with {wanted}.")
        unsuited = ["transform"] if self.task == "classification" else ["positive", "positive_from"]
        for key in unsuited:
            if getattr(self, key) is not None:
                raise ValueError(f"{key}: This key doesn't go with the metric {self.metric}.")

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
