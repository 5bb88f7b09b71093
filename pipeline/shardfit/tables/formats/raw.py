"""What every format provides: column names, and batches of cells not yet converted."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from shardfit.tables.header import Header
from shardfit.tables.values import Cells


@dataclass(frozen=True)
class BadRow:
    """A row that can't be split into the table's columns."""

    line: int
    text: str
    reason: str
    cure: str = "Correct the line"


Reject: TypeAlias = Callable[[BadRow], None]


class Batch(NamedTuple):
    """Consecutive rows, as columns by position."""

    rows: int
    cells: dict[int, Cells]

    @classmethod
    def from_rows(cls, rows: Sequence[Sequence[Any]], positions: Iterable[int]) -> "Batch":
        return cls(len(rows), {at: [row[at] for row in rows] for at in positions})


class RawTable(ABC):
    """An opened table. It holds no file open between passes, and allows several at once."""

    names: list[str]
    origin: str
    unit = "line"
    delimiter: str | None = None
    advice = ""  # Where else a missing column may be.

    @abstractmethod
    def batches(self, positions: Sequence[int], reject: Reject) -> Iterator[Batch]:
        """One pass over some columns. Empty rows are skipped, and bad ones go to `reject`."""

    @abstractmethod
    def line_of(self, row: int) -> int:
        """Where a row of `batches`, counted from 0, is in the file, counted from 1."""

    def header(self) -> Header:
        return Header(self.names, self.origin, self.advice)

    def place(self, line: int) -> str:
        return f"{self.origin}, {self.unit} {line}"
