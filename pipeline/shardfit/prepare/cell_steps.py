"""Cleaning steps that read numbers out of dates, codes and text."""

from collections.abc import Mapping
from datetime import date
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, model_validator

from shardfit.prepare.step import Columns, EachColumn, OneColumn, RowStep
from shardfit.settings import OneOrMore, Role
from shardfit.tables.values import BLANK, as_category, as_text

_EPOCH = date(1970, 1, 1)
_FURTHEST_DAY = 3e6  # past the year 9999
_PATTERNS = {"punctuation": r"\pP", "digits": r"\p{Nd}", "capitals": r"\p{Lu}", "symbols": r"\pS"}


class Sentinel(EachColumn, RowStep):
    """Make the numbers that stand for "unknown" missing."""

    takes = gives = "number"

    step: Literal["sentinel"]
    values: OneOrMore[float]

    def apply(self, table: pa.Table) -> Columns:
        columns = {name: table[name].to_numpy() for name in self.columns}
        return {
            name: pa.array(np.where(np.isin(numbers, self.values), np.nan, numbers))
            for name, numbers in columns.items()
        }


class DateParts(RowStep):
    """Parts of a date, as the columns `COLUMN_PART`. Monday is weekday 0."""

    step: Literal["date"]
    column: str
    parts: OneOrMore[Literal["days", "year", "month", "day", "weekday"]] = ("days",)
    since: date = _EPOCH

    @property
    def reads(self) -> Mapping[str, Role]:
        return {self.column: "date"}

    @property
    def makes(self) -> Mapping[str, Role]:
        return {f"{self.column}_{part}": "number" for part in self.parts}

    def apply(self, table: pa.Table) -> Columns:
        moments = table[self.column].to_numpy()
        known = np.abs(moments) < _FURTHEST_DAY
        days = np.floor(np.where(known, moments, 0)).astype(np.int64)
        months = days.astype("datetime64[D]").astype("datetime64[M]")
        parts = {
            "days": moments - (self.since - _EPOCH).days,
            "year": months.astype(np.int64) // 12 + _EPOCH.year,
            "month": months.astype(np.int64) % 12 + 1,
            "day": days - months.astype("datetime64[D]").astype(np.int64) + 1,
            "weekday": (days + _EPOCH.weekday()) % 7,
        }
        return {
            f"{self.column}_{part}": pa.array(np.where(known, parts[part], np.nan))
            for part in self.parts
        }


class Slice(OneColumn, RowStep):
    """Characters `start` to `stop`, as in Python, of a code with zeros put before it to `pad`."""

    takes = gives = "text"

    step: Literal["slice"]
    start: int = Field(0, gt=-(2**31), lt=2**31)
    stop: int | None = Field(None, gt=-(2**31), lt=2**31)
    pad: int = Field(0, ge=0, le=100)

    def apply(self, table: pa.Table) -> Columns:
        codes = as_category(table[self.column])
        padded = pc.if_else(pc.equal(codes, BLANK), BLANK, pc.utf8_lpad(codes, self.pad, "0"))
        stop = 2**31 if self.stop is None else self.stop
        return {self.into: pc.utf8_slice_codeunits(padded, self.start, stop)}


class CountFilled(RowStep):
    """How many of a row's cells in these columns are not blank."""

    step: Literal["count_filled"]
    columns: OneOrMore[str]
    into: str

    @property
    def reads(self) -> Mapping[str, Role]:
        return dict.fromkeys(self.columns, "text")

    @property
    def makes(self) -> Mapping[str, Role]:
        return {self.into: "number"}

    def apply(self, table: pa.Table) -> Columns:
        trimmed = (pc.utf8_trim_whitespace(as_text(table[name])) for name in self.columns)
        filled = [pc.binary_length(cells).to_numpy() > 0 for cells in trimmed]
        return {self.into: pa.array(np.sum(filled, axis=0, dtype=np.float64))}


class CountCharacters(RowStep):
    """How many characters of each kind a text has, as the columns `COLUMN_KIND`."""

    step: Literal["count_characters"]
    column: str
    kinds: OneOrMore[Literal["punctuation", "digits", "capitals", "symbols"]] = ("punctuation",)

    @property
    def reads(self) -> Mapping[str, Role]:
        return {self.column: "text"}

    @property
    def makes(self) -> Mapping[str, Role]:
        return {f"{self.column}_{kind}": "number" for kind in self.kinds}

    def apply(self, table: pa.Table) -> Columns:
        cells = as_text(table[self.column])
        counts = {kind: pc.count_substring_regex(cells, _PATTERNS[kind]) for kind in self.kinds}
        return {f"{self.column}_{kind}": each.cast(pa.float64()) for kind, each in counts.items()}


class Order(EachColumn, RowStep):
    """Each category's position among `levels`, from 0. Any other value is missing."""

    takes = "text"
    gives = "number"

    step: Literal["order"]
    levels: OneOrMore[str]
    suffix: str = ""

    @model_validator(mode="after")
    def _check_levels(self) -> Self:
        if len(as_category(list(self.levels)).unique()) < len(self.levels):
            raise ValueError(f"Name each level once, unlike {list(self.levels)}.")
        return self

    @property
    def ending(self) -> str:
        return self.suffix

    def apply(self, table: pa.Table) -> Columns:
        levels = as_category(list(self.levels))
        found = {name: pc.index_in(as_category(table[name]), levels) for name in self.columns}
        return {
            name + self.suffix: positions.cast(pa.float64()).fill_null(np.nan)
            for name, positions in found.items()
        }
