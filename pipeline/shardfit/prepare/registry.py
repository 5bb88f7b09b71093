"""The cleaning steps that a recipe can name."""

from typing import Annotated

from pydantic import Field

from shardfit.prepare.cell_steps import (
    CountCharacters,
    CountFilled,
    DateParts,
    Order,
    Sentinel,
    Slice,
)
from shardfit.prepare.english import ExpandContractions, RemoveStopWords
from shardfit.prepare.formula import Formula
from shardfit.prepare.group_steps import ClusterValues, Frequency, GroupStatistics, PoolRare
from shardfit.prepare.imputation import Impute, ImputeByGroup, ImputeByModel
from shardfit.prepare.number_steps import Bands
from shardfit.prepare.photos import Photos
from shardfit.prepare.relational.registry import RelationalStep
from shardfit.prepare.skew import Unskew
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
    | Sentinel
    | DateParts
    | Slice
    | CountFilled
    | CountCharacters
    | Order
    | Formula
    | Frequency
    | PoolRare
    | GroupStatistics
    | ClusterValues
    | Impute
    | ImputeByGroup
    | ImputeByModel
    | Unskew
    | Photos
    | RelationalStep,
    Field(discriminator="step"),
]
