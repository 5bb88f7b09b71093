"""What every cleaning step keeps to."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeAlias

import pyarrow as pa

from shardfit.settings import OneOrMore, Role, Settings
from shardfit.storage.place import Place

Column: TypeAlias = "pa.Array | pa.ChunkedArray"
Columns: TypeAlias = Mapping[str, Column]
Apply: TypeAlias = Callable[[pa.Table], pa.Table]

LEARNED = "_learned"
"""A column of the training table alone: whether the steps learned from the row."""

_FEW_COLUMNS = 8


@dataclass(frozen=True)
class Context:
    """What steps have at hand besides the rows.

    `learned` holds their stored states, and `data` is the folder of the table being read. Steps
    add to `counts` what users should hear of, under words such as "photos were missing". Rows
    that share `key` come together, and `tables` has the folder of each finished side table.
    Steps that are `in_task` keep no large file mapped, since Dask counts that against a worker.
    """

    learned: Place | None = None
    data: Place | None = None
    counts: Counter[str] = field(default_factory=Counter)
    key: tuple[str, ...] = ()
    tables: Mapping[str, Place] = field(default_factory=dict)
    in_task: bool = False


class Step(Settings):
    """Changes a partition, the same way in training, in batches and for a single row.

    Text is large_string, blank if missing. Numbers and dates (days since 1970) are float64, NaN
    if missing. A bag is a list of items with weights.
    """

    reshapes: ClassVar[bool] = False
    """Whether it gives other rows than it was given."""

    step: str

    @property
    @abstractmethod
    def reads(self) -> Mapping[str, Role]: ...

    @property
    @abstractmethod
    def makes(self) -> Mapping[str, Role]: ...

    @abstractmethod
    def load(self, number: int, context: Context) -> Apply:
        """Get ready to work as the step at this position, doing once whatever can be."""

    def fingerprint(self, data: Place | None) -> object:
        """A value that changes with the files that the step reads, if it reads any."""
        return None


class EachColumn(Step):
    """Makes a column from each of `columns`, which it replaces unless it has an `ending`."""

    takes: ClassVar[Role]
    gives: ClassVar[Role]

    columns: OneOrMore[str]

    @property
    def ending(self) -> str:
        return ""

    @property
    def reads(self) -> Mapping[str, Role]:
        return dict.fromkeys(self.columns, self.takes)

    @property
    def makes(self) -> Mapping[str, Role]:
        return {name + self.ending: self.gives for name in self.columns}


class OneColumn(Step):
    """Makes the column `into` from `column`."""

    takes: ClassVar[Role]
    gives: ClassVar[Role]

    column: str
    into: str

    @property
    def reads(self) -> Mapping[str, Role]:
        return {self.column: self.takes}

    @property
    def makes(self) -> Mapping[str, Role]:
        return {self.into: self.gives}


class RowStep(Step):
    """Makes columns from other columns of the same row."""

    @abstractmethod
    def apply(self, table: pa.Table) -> Columns: ...

    def load(self, number: int, context: Context) -> Apply:
        return lambda table: with_columns(table, self.apply(table))


class LearnedStep(Step):
    """Makes columns with a state that is learned from training rows, without the target.

    Learning is a reduction: partitions are summarised, summaries are merged, and the last one is
    finished into a table that the run stores. A summary must not grow with the rows.
    """

    @abstractmethod
    def summarise(self, table: pa.Table) -> Any: ...

    @abstractmethod
    def merge(self, summaries: Sequence[Any]) -> Any: ...

    @abstractmethod
    def finish(self, summary: Any) -> pa.Table: ...

    @abstractmethod
    def bind(self, state: pa.Table) -> Callable[[pa.Table], Columns]: ...

    def load(self, number: int, context: Context) -> Apply:
        make = self.bind(state_file(context, number).read_table())
        return lambda table: with_columns(table, make(table))


def state_file(context: Context, number: int) -> Place:
    if context.learned is None:
        raise RuntimeError("A step that learns was used without a folder for its state.")
    return context.learned / f"step-{number}.arrow"


def strictest(*uses: Mapping[str, Role]) -> dict[str, Role]:
    """A column that is used as text and as a number is read as a number."""
    roles: dict[str, Role] = {}
    for name, role in (pair for use in uses for pair in use.items()):
        if {role, roles.get(name)} == {"number", "date"}:
            raise ValueError(
                f"{name!r} is used both as a date and as a number. "
                "For a number, take its days with a date step."
            )
        roles[name] = role if roles.get(name, "text") == "text" else roles[name]
    return roles


def with_columns(table: pa.Table, columns: Columns) -> pa.Table:
    """The table with these columns, which replace any of the same names."""
    if len(columns) > _FEW_COLUMNS:
        return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | dict(columns))
    # A wide table has a step for each of many columns, which mustn't each unpack all the others.
    for name, cells in columns.items():
        at = table.schema.get_field_index(name)
        table = table.append_column(name, cells) if at < 0 else table.set_column(at, name, cells)
    return table


class Cleaner:
    """Steps that are ready to apply in order, by their position in the recipe."""

    def __init__(self, steps: Mapping[int, Step], context: Context) -> None:
        self._steps = [step.load(number, context) for number, step in steps.items()]

    def __call__(self, table: pa.Table) -> pa.Table:
        for apply in self._steps:
            table = apply(table)
        return table


def clean(table: pa.Table, steps: Sequence[Step], context: Context | None = None) -> pa.Table:
    return Cleaner(dict(enumerate(steps)), context or Context())(table)
