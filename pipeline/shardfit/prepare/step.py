"""What every cleaning step keeps to."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from typing import TypeAlias

import pyarrow as pa

from shardfit.settings import Role, Settings

Column: TypeAlias = "pa.Array | pa.ChunkedArray"


class Step(Settings):
    """Makes columns from other columns of the same row, a whole partition at a time."""

    @property
    @abstractmethod
    def reads(self) -> Mapping[str, Role]: ...

    @property
    @abstractmethod
    def makes(self) -> Mapping[str, Role]: ...

    @abstractmethod
    def apply(self, table: pa.Table) -> Mapping[str, Column]:
        """The columns in `makes`. Text is large_string, blank if missing; numbers are float64."""


def with_columns(table: pa.Table, columns: Mapping[str, Column]) -> pa.Table:
    """The table with these columns, which replace any of the same names."""
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | dict(columns))


def clean(table: pa.Table, steps: Iterable[Step]) -> pa.Table:
    for step in steps:
        table = with_columns(table, step.apply(table))
    return table
