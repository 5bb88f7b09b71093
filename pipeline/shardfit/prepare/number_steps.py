"""Cleaning steps for numbers."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import pyarrow as pa
from pydantic import field_validator

from shardfit.prepare.step import Column, OneColumn, RowStep
from shardfit.settings import OneOrMore


class Bands(OneColumn, RowStep):
    """How many of the rising `edges` a number reaches, for use as a category."""

    takes = gives = "number"

    step: Literal["bands"]
    edges: OneOrMore[float]

    @field_validator("edges")
    @classmethod
    def _check_rising(cls, edges: tuple[float, ...]) -> tuple[float, ...]:
        if list(edges) != sorted(set(edges)):
            raise ValueError(f"Each edge must be above the one before, unlike {list(edges)}.")
        return edges

    def apply(self, table: pa.Table) -> Mapping[str, Column]:
        numbers = table[self.column].to_numpy()
        bands = np.searchsorted(self.edges, numbers, side="right")
        return {self.into: pa.array(np.where(np.isnan(numbers), np.nan, bands))}
