"""The cleaning steps that a recipe can name."""

from typing import Annotated

from pydantic import Field

from shardfit.prepare.english import ExpandContractions, RemoveStopWords
from shardfit.prepare.number_steps import Bands
from shardfit.prepare.relational.registry import RelationalStep
from shardfit.prepare.text_steps import Fill, Join, Length, Placeholder, Split

AnyStep = Annotated[
    Fill
    | Placeholder
    | Split
    | Join
    | Length
    | Bands
    | ExpandContractions
    | RemoveStopWords
    | RelationalStep,
    Field(discriminator="step"),
]
