"""A recipe's `[tables.NAME]`, and what its joins ask of each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from pydantic import Field

from shardfit.errors import suggest
from shardfit.prepare.flow import Roles, input_roles, named
from shardfit.prepare.registry import AnyStep
from shardfit.prepare.relational.join import JoinTable
from shardfit.prepare.step import Step
from shardfit.settings import OneOrMore, Settings
from shardfit.storage.place import Place
from shardfit.storage.stores import PublicAddress
from shardfit.tables.columns import Columns, ReadSettings
from shardfit.tables.ingest import Source


class SideTable(Settings):
    """A file or glob that has one row for each `key` once its steps are done."""

    file: PublicAddress = Field(min_length=1)
    key: OneOrMore[str]
    read: ReadSettings = Field(default_factory=ReadSettings)
    clean: tuple[AnyStep, ...] = ()

    @property
    def joins(self) -> list[str]:
        return [step.table for step in self.clean if isinstance(step, JoinTable)]

    def location(self, folder: Place) -> str:
        is_whole = self.file.startswith("/") or "://" in self.file
        return self.file if is_whole else (folder / self.file).url


@dataclass(frozen=True)
class Plan:
    """The columns to read from a side table's files, and those to keep for its joins."""

    name: str
    table: SideTable
    reads: Columns
    keeps: tuple[str, ...]

    def find(self, folder: Place) -> Source:
        return Source.find(self.table.location(folder), self.reads, self.table.read)

    def fingerprint(self, folder: Place) -> object:
        by_step = [step.fingerprint(folder) for step in self.table.clean]
        return self.find(folder).fingerprints(), by_step


def plan_tables(tables: Mapping[str, SideTable], steps: Sequence[Step], target: str) -> list[Plan]:
    """A plan for each table, after those of the tables that it joins."""
    uses: dict[str, dict[str, Roles]] = {name: {} for name in tables}
    owners = {"": steps} | {f"tables.{name}.": table.clean for name, table in tables.items()}
    for prefix, own_steps in owners.items():
        for number, step in enumerate(own_steps, 1):
            if isinstance(step, JoinTable):
                _check_join(where := f"{prefix}clean[{number}]", step, tables)
                uses[step.table][where] = step.takes
    try:
        names = list(TopologicalSorter({n: t.joins for n, t in tables.items()}).static_order())
    except CycleError as error:
        raise ValueError(f"tables: {' -> '.join(error.args[1])} join each other.") from None
    plans = []
    for name in names:
        if not uses[name]:
            raise ValueError(f"tables.{name}: No join_table step uses it. Add one, or remove it.")
        table = tables[name]
        roles = input_roles(table.clean, uses[name], table.key, target, f"tables.{name}.")
        reads = Columns(named(roles, "text"), named(roles, "number"), named(roles, "date"))
        keeps = dict.fromkeys(column for takes in uses[name].values() for column in takes)
        plans.append(Plan(name, table, reads, tuple(keeps)))
    return plans


def _check_join(where: str, step: JoinTable, tables: Mapping[str, SideTable]) -> None:
    if step.table not in tables:
        raise ValueError(
            f"{where}: There is no table {step.table!r}. {suggest(step.table, tables)}"
        )
    if len(step.on) != len(key := tables[step.table].key):
        raise ValueError(
            f"{where}: on names {list(step.on)}, but the key of {step.table!r} is {list(key)}. "
            "Give a column for each."
        )
