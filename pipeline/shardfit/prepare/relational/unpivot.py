"""Repeated columns, such as `part_1` to `part_8`, as rows."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import AfterValidator, Field

from shardfit.prepare.step import Apply, Context, Step, with_columns
from shardfit.settings import OneOrMore, Role
from shardfit.tables.values import BLANK, TEXT, as_array, as_category


def _check_pattern(pattern: str) -> str:
    if "{}" not in pattern:
        raise ValueError(f"{pattern!r} lacks the {{}} that stands for the slot, as in 'part_{{}}'.")
    return pattern


Patterns = dict[str, Annotated[str, AfterValidator(_check_pattern)]]


class Unpivot(Step):
    """Make a row of each filled slot. A row with none stays as one blank row, so none is lost."""

    reshapes: ClassVar[bool] = True

    step: Literal["unpivot"]
    slots: OneOrMore[int | str]
    text: Patterns = Field(default_factory=dict)
    numbers: Patterns = Field(default_factory=dict)
    blank: tuple[str, ...] = ()

    def model_post_init(self, context: object) -> None:
        if not self.makes:
            raise ValueError("Give text or numbers: the columns to make, each with its pattern.")

    @property
    def reads(self) -> Mapping[str, Role]:
        return {each: role for name, role in self.makes.items() for each in self._sources(name)}

    @property
    def makes(self) -> Mapping[str, Role]:
        return {**dict.fromkeys(self.text, "text"), **dict.fromkeys(self.numbers, "number")}

    def load(self, number: int, context: Context) -> Apply:
        return self._apply

    def _sources(self, name: str) -> list[str]:
        return [(self.text | self.numbers)[name].replace("{}", str(slot)) for slot in self.slots]

    def _apply(self, table: pa.Table) -> pa.Table:
        stacked, is_kept = {}, np.zeros((len(self.slots), len(table)), bool)
        for name, role in self.makes.items():
            convert = as_array if role == "number" else as_category
            cells = pa.concat_arrays([convert(table[each]) for each in self._sources(name)])
            if role == "number":
                is_blank = pc.is_nan(cells)
            else:
                is_blank = pc.is_in(cells, pa.array(["", *self.blank], TEXT))
                cells = pc.if_else(is_blank, BLANK, cells)
            stacked[name] = cells
            is_kept |= ~np.asarray(is_blank).reshape(is_kept.shape)
        is_kept[0] |= ~is_kept.any(axis=0)
        rows, slots = np.nonzero(is_kept.T)
        made = {name: cells.take(slots * len(table) + rows) for name, cells in stacked.items()}
        return with_columns(table.take(rows), made)
