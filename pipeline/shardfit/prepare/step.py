"""What every cleaning step keeps to."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping

import pyarrow as pa

from shardfit.settings import Role, Settings

Column = pa.Array | pa.ChunkedArray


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


def clean(table: pa.Table, steps: Iterable[Step]) -> pa.Table:
    """Apply the steps in order. A column that is made again replaces the one of its name."""
    for step in steps:
        table = pa.table(
            dict(zip(table.column_names, table.columns, strict=True)) | {**step.apply(table)}
        )
    return table
