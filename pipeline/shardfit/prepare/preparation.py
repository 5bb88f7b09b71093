"""The part of a recipe that says which rows and columns to read, and how to clean and fold them."""

from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Literal

from pydantic import ByteSize, Field, PositiveInt

from shardfit.metrics import METRICS, Task
from shardfit.prepare.flow import input_roles, named, same_column
from shardfit.prepare.folds import Validation
from shardfit.prepare.registry import AnyStep
from shardfit.prepare.relational.side_table import Plan, SideTable, plan_tables
from shardfit.prepare.step import LearnedStep, strictest
from shardfit.prepare.target import TRANSFORMS
from shardfit.settings import Name, OneOrMore, Role, Settings, one_of
from shardfit.tables.columns import Columns, ReadSettings
from shardfit.tables.conditions import Condition, Conditions


class Sizes(Settings):
    """How the data is cut up. Memory grows with these, and not with the number of rows."""

    partition_bytes: ByteSize = Field(ByteSize(32 * 2**20), ge=1024)
    block_rows: PositiveInt = 40_000


class Preparation(Settings):
    target: str
    id: OneOrMore[str] | None = None
    key: str | None = Field(None, min_length=1)
    metric: Annotated[str, one_of(METRICS)] = "rmse"
    transform: Annotated[str, one_of(TRANSFORMS)] | None = None
    positive_from: float | None = None
    positive: str | None = None
    weight: str | None = None
    keep: Conditions = ()
    read: ReadSettings = Field(default_factory=ReadSettings)
    validation: Validation = Field(default_factory=Validation)
    sizes: Sizes = Field(default_factory=Sizes)
    tables: dict[Name, SideTable] = Field(default_factory=dict)
    clean: tuple[AnyStep, ...] = ()

    @property
    @abstractmethod
    def feature_reads(self) -> dict[str, Mapping[str, Role]]:
        """The cleaned columns that each feature takes, by the feature's place in the recipe."""

    @property
    def feature_columns(self) -> list[str]:
        return list(dict.fromkeys(name for reads in self.feature_reads.values() for name in reads))

    @property
    def grouping(self) -> tuple[str, ...]:
        """The columns whose values bring rows together, if any do."""
        return (self.key,) if self.key else ()

    @property
    def rolls_up(self) -> bool:
        return any(step.reshapes for step in self.clean)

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
        return input_roles(self.clean, self.feature_reads, self.grouping, self.target)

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
