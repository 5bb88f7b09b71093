"""A recipe's `[tune]` table, which says what to search, and `[tuned]`, which says what came out."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, ValidationError

from shardfit.errors import suggest
from shardfit.models.model import Model
from shardfit.prepare.folds import Validation
from shardfit.settings import Settings

Choice = dict[str, Any]
"""Values for some of a model's keys. `inputs.NAME` is the scale of that input."""

SCALE_OF = "inputs."
_STRUCTURAL = "kind", "inputs", "variants", "selection", "blend"


class Range(Settings):
    """Either `values`, or from `low` to `high`, of which a grid takes `points`.

    Between two whole numbers, a key that takes only whole numbers gets only those.
    """

    values: tuple[Any, ...] | None = Field(None, min_length=1)
    low: int | float | None = None
    high: int | float | None = None
    log: bool = False
    points: int = Field(4, ge=2)

    def model_post_init(self, context: object) -> None:
        if self.values and self.low is None and self.high is None:
            return
        if self.values or self.low is None or self.high is None:
            raise ValueError("Give a list of values, or a table with low and high.")
        if self.low >= self.high:
            raise ValueError(f"low must be under high, and {self.low} is not under {self.high}.")
        if self.log and self.low <= 0:
            raise ValueError(f"With log, low must be above 0, not {self.low}.")

    @property
    def ends(self) -> tuple[Any, ...]:
        return self.values or (self.low, self.high)

    def grid(self, whole: bool) -> list[Any]:
        if self.values:
            return list(self.values)
        low, high = self.ends
        spaced = (np.geomspace if self.log else np.linspace)(low, high, self.points)
        return list(dict.fromkeys(round(at) if whole else tidy(at) for at in spaced.tolist()))


def tidy(number: float) -> float:
    """No search tells settings apart more finely than this, and people have to read them."""
    return float(f"{number:.3g}")


def _as_table(given: object) -> object:
    return {"values": given} if isinstance(given, list | tuple) else given


def _flattened(given: object) -> object:
    """TOML reads `inputs.NAME` without quotes as a table in a table."""
    if isinstance(given, Mapping) and isinstance(scales := given.get("inputs"), Mapping):
        others = {key: value for key, value in given.items() if key != "inputs"}
        return others | {f"{SCALE_OF}{name}": value for name, value in scales.items()}
    return given


Ranges = Annotated[
    dict[str, Annotated[Range, BeforeValidator(_as_table)]], BeforeValidator(_flattened)
]


class Tune(Settings):
    """`trials` is for each model, and `seconds` for all of them."""

    search: Literal["grid", "random", "adaptive"] = "adaptive"
    trials: PositiveInt | None = None
    seconds: PositiveFloat | None = None
    side_by_side: PositiveInt = 4
    ranges: dict[str, Ranges] = Field(default_factory=dict)

    def of_models(self, models: Mapping[str, Model]) -> Self:
        return self.model_copy(
            update={"ranges": {name: r for name, r in self.ranges.items() if name in models}}
        )

    def check(self, models: Mapping[str, Model]) -> None:
        for name, ranges in self.ranges.items():
            where = f"tune.ranges.{name}"
            if name not in models:
                raise ValueError(f"{where}: There is no model {name!r}. {suggest(name, models)}")
            if not models[name].predicts:
                raise ValueError(f"{where}: It only feeds other models, so it has no score.")
            for key, searched in ranges.items():
                _check_range(f"{where}.{key}", models[name], key, searched)


class Trial(Settings):
    """`training` and `validation` are scores. A pruned trial's are from its preview."""

    model: str
    settings: Choice
    state: Literal["done", "pruned", "failed"]
    training: float | None = None
    validation: float | None = None
    won: bool = False


class Tuned(Settings):
    """Both scores are on `rows` rows that no trial saw: the first fold.

    `scheme`, `validation` and `folded_by` say which rows those are.
    """

    metric: str
    score: float
    untuned_score: float
    rows: int
    scheme: str
    validation: Validation
    folded_by: tuple[str, ...]
    trials: tuple[Trial, ...]

    def of_models(self, models: Mapping[str, Model]) -> Self | None:
        """None if no trial was of these models, which then owe nothing to tuning."""
        trials = tuple(trial for trial in self.trials if trial.model in models)
        return self.model_copy(update={"trials": trials}) if trials else None

    @property
    def winners(self) -> dict[str, Choice]:
        return {trial.model: trial.settings for trial in self.trials if trial.won}


def changes(model: Model, choice: Choice) -> dict[str, Any]:
    """The choice as keys of the model's table."""
    scales = {k.removeprefix(SCALE_OF): v for k, v in choice.items() if k.startswith(SCALE_OF)}
    plain = {key: value for key, value in choice.items() if not key.startswith(SCALE_OF)}
    return plain | ({"inputs": model.inputs | scales} if scales else {})


def with_choice(model: Model, choice: Choice) -> Model:
    return model.model_validate(dict(model) | changes(model, choice))


def current(model: Model) -> Choice:
    """Every setting that can be searched, as the model has it."""
    own = model.model_dump(mode="json", exclude=set(_STRUCTURAL))
    return own | {f"{SCALE_OF}{name}": scale for name, scale in model.inputs.items()}


def takes_whole_numbers(model: Model, key: str, searched: Range) -> bool:
    if searched.values:
        return False
    return type(current(with_choice(model, {key: searched.low}))[key]) is not float


def _check_range(where: str, model: Model, key: str, searched: Range) -> None:
    if key not in (known := current(model)):
        raise ValueError(f"{where}: There is no such setting to search. {suggest(key, known)}")
    for value in searched.ends:
        try:
            with_choice(model, {key: value})
        except ValidationError as error:
            raise ValueError(f"{where}: {error.errors()[0]['msg']}, not {value!r}.") from None
