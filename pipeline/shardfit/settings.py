"""The base of every table of a recipe."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from shardfit.errors import suggest

BLEND = "blend"

Item = TypeVar("Item")

OneOrMore = Annotated[
    tuple[Item, ...],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
    Field(min_length=1),
]
Role = Literal["text", "number", "date", "bag"]


class Settings(BaseModel):
    """Validated, immutable settings. A key that isn't declared is a mistake."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"There is no key {key!r}. {suggest(key, cls.model_fields)}")
        return given


def one_of(choices: Iterable[str]) -> AfterValidator:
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
