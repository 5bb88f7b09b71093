"""The base of every table of a recipe."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from shardfit.errors import suggest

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
