"""The step that brings in a side table's columns."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import pyarrow as pa

from shardfit.prepare.relational.keys import hash_keys
from shardfit.prepare.relational.look_up import LookUp
from shardfit.prepare.step import Apply, Column, Context, Step, with_columns
from shardfit.settings import OneOrMore, Role
from shardfit.tables.values import as_text


class JoinTable(Step):
    """Add columns of the row of `table` whose key equals `on`; missing values if there is none."""

    step: Literal["join_table"]
    table: str
    on: OneOrMore[str]
    text: OneOrMore[str] | None = None
    numbers: OneOrMore[str] | None = None
    dates: OneOrMore[str] | None = None
    bags: OneOrMore[str] | None = None
    prefix: str = ""

    def model_post_init(self, context: object) -> None:
        if not self.takes:
            raise ValueError("Give text, numbers, dates or bags: the columns to bring in.")

    @property
    def takes(self) -> Mapping[str, Role]:
        """The side table's columns, by their names there."""
        listed: dict[Role, tuple[str, ...] | None]
        listed = {"text": self.text, "number": self.numbers, "date": self.dates, "bag": self.bags}
        return {name: role for role, names in listed.items() for name in names or ()}

    @property
    def reads(self) -> Mapping[str, Role]:
        return dict.fromkeys(self.on, "text")

    @property
    def makes(self) -> Mapping[str, Role]:
        return {self.prefix + name: role for name, role in self.takes.items()}

    def load(self, number: int, context: Context) -> Apply:
        takes = self.takes
        look_up = LookUp(context.tables[self.table], list(takes), context.in_task)

        def apply(table: pa.Table) -> pa.Table:
            hashes, has_key = hash_keys(table, self.on)
            found, is_found = look_up(hashes)
            if unmatched := int(np.sum(has_key & ~is_found)):
                what = f"rows had no match for {', '.join(self.on)} in the table {self.table!r}"
                context.counts[what] += unmatched
            made = {self.prefix + name: _filled(found[name], role) for name, role in takes.items()}
            return with_columns(table, made)

        return apply


def _filled(cells: pa.ChunkedArray, role: Role) -> Column:
    if role == "text":
        return as_text(cells)
    return cells.fill_null(pa.scalar([] if role == "bag" else np.nan, cells.type))
