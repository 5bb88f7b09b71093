"""What every format provides: column names, and batches of cells not yet converted."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from shardfit.tables.conditions import Condition
from shardfit.tables.header import Header
from shardfit.tables.values import Cells, typed


@dataclass(frozen=True)
class BadRow:
    """A row that can't be split into the table's columns."""

    line: int
    text: str
    reason: str
    cure: str = "Correct the line"


Reject: TypeAlias = Callable[[BadRow], None]


class Batch(NamedTuple):
    """Consecutive rows, as columns by position. `skipped` rows were passed over before them."""

    rows: int
    cells: dict[int, Cells]
    skipped: int = 0

    @classmethod
    def from_rows(cls, rows: Sequence[Sequence[Any]], positions: Iterable[int]) -> "Batch":
        return cls(len(rows), {at: typed([row[at] for row in rows]) for at in positions})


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

    def skip_unless(self, conditions: Sequence[Condition]) -> None:  # noqa: B027
        """Let `batches` pass over rows that can't meet the conditions, where that is cheap."""

    def thin_to(self, size: int) -> float | None:
        """Limit `batches` to about so many bytes from all over the table; return their share.

        None means that the format can only be read from its start.
        """
        return None

    def header(self) -> Header:
        return Header(self.names, self.origin, self.advice)

    def place(self, line: int) -> str:
        return f"{self.origin}, {self.unit} {line}"
