"""Cleaning steps for text and categories."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from shardfit.prepare.step import Column, EachColumn, OneColumn, RowStep
from shardfit.settings import OneOrMore, Role
from shardfit.tables.values import as_array, as_text


def text(value: str) -> pa.Scalar:
    return pa.scalar(value, pa.large_string())


class Rewrite(EachColumn, RowStep):
    """A step that rewrites each of its text columns in place."""

    takes = gives = "text"

    def apply(self, table: pa.Table) -> Mapping[str, Column]:
        return {name: self.rewrite(as_text(table[name])) for name in self.columns}

    @abstractmethod
    def rewrite(self, cells: pa.Array) -> pa.Array: ...


class Fill(Rewrite):
    """Put `value` in blank cells."""

    step: Literal["fill"]
    value: str

    def rewrite(self, cells: pa.Array) -> pa.Array:
        blank = pc.or_(pc.equal(cells, text("")), pc.utf8_is_space(cells))
        return pc.if_else(blank, text(self.value), cells)


class Placeholder(Rewrite):
    """Blank the cells that hold just one of these `values`."""

    step: Literal["placeholder"]
    values: OneOrMore[str]

    def rewrite(self, cells: pa.Array) -> pa.Array:
        for value in self.values:
            cells = pc.if_else(pc.equal(cells, text(value)), text(""), cells)
        return cells


class Split(RowStep):
    """Split a path into levels. The last keeps all that remains, and absent ones are blank."""

    step: Literal["split"]
    column: str
    separator: str = Field("/", min_length=1)
    into: OneOrMore[str]

    @property
    def reads(self) -> Mapping[str, Role]:
        return {self.column: "text"}

    @property
    def makes(self) -> Mapping[str, Role]:
        return dict.fromkeys(self.into, "text")

    def apply(self, table: pa.Table) -> Mapping[str, Column]:
        paths = as_text(table[self.column]).dictionary_encode()
        depth = len(self.into)
        levels = pc.split_pattern(paths.dictionary, self.separator, max_splits=depth - 1)
        padded = pc.list_slice(levels, 0, depth, return_fixed_size_list=True)
        cells = padded.flatten().fill_null("")
        first_cells = pc.multiply(paths.indices, depth)
        return {name: cells.slice(at).take(first_cells) for at, name in enumerate(self.into)}


class Join(RowStep):
    """Join fields into one text."""

    step: Literal["join"]
    columns: OneOrMore[str]
    separator: str = " "
    into: str

    @property
    def reads(self) -> Mapping[str, Role]:
        return dict.fromkeys(self.columns, "text")

    @property
    def makes(self) -> Mapping[str, Role]:
        return {self.into: "text"}

    def apply(self, table: pa.Table) -> Mapping[str, Column]:
        fields = [as_text(table[name]) for name in self.columns]
        return {self.into: pc.binary_join_element_wise(*fields, text(self.separator))}


class Length(OneColumn, RowStep):
    """A text's length in characters, or in words between spaces."""

    takes = "text"
    gives = "number"

    step: Literal["length"]
    unit: Literal["characters", "words"] = "characters"

    def apply(self, table: pa.Table) -> Mapping[str, Column]:
        cells = as_text(table[self.column])
        if self.unit == "characters":
            return {self.into: pc.utf8_length(cells).cast(pa.float64())}
        trimmed = pc.utf8_trim_whitespace(cells)
        words = as_array(pc.list_value_length(pc.utf8_split_whitespace(trimmed)))
        return {self.into: pc.if_else(pc.equal(trimmed, text("")), 0, words).cast(pa.float64())}
