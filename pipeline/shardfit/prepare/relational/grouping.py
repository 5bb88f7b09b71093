"""Steps over the rows that share the table's key, which are all in one partition."""

from abc import abstractmethod
from collections.abc import Mapping
from functools import cache, partial
from typing import Annotated, ClassVar, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import AfterValidator, Field

from shardfit.errors import InputError
from shardfit.prepare.relational.aggregates import Aggregate, read_input
from shardfit.prepare.relational.keys import Groups
from shardfit.prepare.step import LEARNED, Apply, Context, Step, strictest, with_columns
from shardfit.settings import Role
from shardfit.tables.columns import FOLD, ID, TARGET, WEIGHT
from shardfit.tables.ingest import ROW


def _check_aggregate(written: str) -> str:
    Aggregate.parse(written)
    return written


class GroupStep(Step):
    """`into` names each new column, and says which aggregate it holds."""

    into: dict[str, Annotated[str, AfterValidator(_check_aggregate)]] = Field(min_length=1)

    @property
    def aggregates(self) -> dict[str, Aggregate]:
        return {name: Aggregate.parse(written) for name, written in self.into.items()}

    @property
    def reads(self) -> Mapping[str, Role]:
        return strictest(*(aggregate.reads for aggregate in self.aggregates.values()))

    @property
    def makes(self) -> Mapping[str, Role]:
        return {name: aggregate.function.gives for name, aggregate in self.aggregates.items()}

    def load(self, number: int, context: Context) -> Apply:
        return partial(self._apply, aggregates=self.aggregates, key=context.key)

    def _apply(
        self, table: pa.Table, aggregates: Mapping[str, Aggregate], key: tuple[str, ...]
    ) -> pa.Table:
        groups, read = Groups.by(table, key), cache(partial(read_input, table))
        made = {name: aggregate.of(read, groups) for name, aggregate in aggregates.items()}
        return self.arrange(table, groups, made, key)

    @abstractmethod
    def arrange(
        self, table: pa.Table, groups: Groups, made: dict[str, pa.Array], key: tuple[str, ...]
    ) -> pa.Table: ...


class WithinGroup(GroupStep):
    """Give each row the aggregates of its group."""

    step: Literal["within_group"]

    def arrange(
        self, table: pa.Table, groups: Groups, made: dict[str, pa.Array], key: tuple[str, ...]
    ) -> pa.Table:
        return with_columns(table, {name: each.take(groups.of_row) for name, each in made.items()})


class RollUp(GroupStep):
    """Leave one row for each group, in order of first appearance: its key and its aggregates."""

    reshapes: ClassVar[bool] = True

    step: Literal["roll_up"]

    def arrange(
        self, table: pa.Table, groups: Groups, made: dict[str, pa.Array], key: tuple[str, ...]
    ) -> pa.Table:
        names = table.column_names
        rolled = table.select([name for name in (*key, ROW, ID) if name in names])
        rolled = rolled.take(groups.first())
        if WEIGHT in names:
            # Rows that were screened out have no weight, and don't speak for their group.
            labels = table.select(
                [name for name in (TARGET, WEIGHT, FOLD, LEARNED) if name in names]
            )
            labels = labels.take(groups.first(np.asarray(pc.is_valid(table[WEIGHT]))))
            _check_one_target(table, labels[TARGET].take(groups.of_row), key[0])
            made = made | dict(zip(labels.column_names, labels.columns, strict=True))
        return with_columns(rolled, made)


def _check_one_target(table: pa.Table, expected: pa.ChunkedArray, key: str) -> None:
    row = pc.index(pc.not_equal(table[TARGET], expected), True).as_py()
    if row >= 0:
        raise InputError(
            f"The rows whose {key!r} is {table[key][row].as_py()!r} are rolled up into one, but "
            f"have the targets {expected[row].as_py()!r} and {table[TARGET][row].as_py()!r}. "
            "Give them one target, or use within_group in place of roll_up."
        )
