"""What to read from a table: the columns that a job wants, and how its files are written."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
from pydantic import Field, field_validator

from shardfit.settings import Settings
from shardfit.tables.conditions import Conditions
from shardfit.tables.values import as_text

ROW = "_row"
ID = "_id"
TARGET = "_target"
TARGET_TEXT = "_target_text"
WEIGHT = "_weight"
FOLD = "_fold"


class ReadSettings(Settings):
    """A recipe's `[read]` table. What is left unset is settled from each file.

    `where` and `sample` choose the rows to train on, and mean nothing to predictions.
    """

    encoding: str | None = None
    delimiter: str | None = None
    quotes: Literal["checked", "trusted", "text"] = "checked"
    header_line: int | None = Field(default=None, ge=1, le=100)
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    sheet: str | None = None
    bad_rows: Literal["error", "set_aside"] = "error"
    max_unusable: float = Field(default=0.05, ge=0, lt=1)
    where: Conditions = ()
    sample: float | None = Field(default=None, gt=0, le=1)

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8")
        except LookupError:
            raise ValueError(f"{encoding!r} is not an encoding, such as 'cp1252'") from None
        return encoding

    @field_validator("delimiter")
    @classmethod
    def _is_one_character(cls, mark: str | None) -> str | None:
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
            raise ValueError(f'{mark!r} is not one ASCII character, such as ";" or "\\t"')
        return mark


@dataclass(frozen=True)
class Columns:
    """The columns to read. `text`, `numbers` and `dates` are disjoint.

    `id` lists alternatives: the first that a table has is used, and it may have none.
    """

    text: tuple[str, ...] = ()
    numbers: tuple[str, ...] = ()
    dates: tuple[str, ...] = ()
    id: tuple[str, ...] = ()
    target: str | None = None
    target_is_number: bool = True

    @property
    def required(self) -> tuple[str, ...]:
        target = () if self.target is None else (self.target,)
        return tuple(dict.fromkeys((*self.text, *self.numbers, *self.dates, *target)))

    def are_among(self, names: Container[str]) -> bool:
        has_id = not self.id or any(name in names for name in self.id)
        return has_id and all(name in names for name in self.required)

    def spell(self, table: pa.Table, name: str) -> pa.Array:
        """A column as text for people to read, with a date as its day."""
        if name not in self.dates:
            return as_text(table[name])
        days = np.floor(table[name].to_numpy())
        whole = pa.array(np.nan_to_num(days).astype(np.int32), mask=np.isnan(days))
        return as_text(whole.cast(pa.date32()))
