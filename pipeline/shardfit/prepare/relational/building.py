"""Finishing side tables: all of them in training, and later those whose files have changed."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import TYPE_CHECKING

import pyarrow as pa

from shardfit.errors import InputError
from shardfit.prepare.learning import Pass, Summaries, learn
from shardfit.prepare.relational.look_up import part_file, write_part
from shardfit.prepare.relational.shuffle import Partitions
from shardfit.prepare.relational.side_table import Plan
from shardfit.prepare.step import Context, clean
from shardfit.storage.place import Place
from shardfit.tables.ingest import Source, ingest
from shardfit.tables.sources import find_files, fingerprint

if TYPE_CHECKING:
    from shardfit_cluster import Cluster

_FINGERPRINTS = "fingerprints.json"


def stored_tables(learned: Place, names: Iterable[str]) -> dict[str, Place]:
    """Each side table's folder in a run, which also has the states of its steps."""
    return {name: learned / "tables" / name for name in names}


@dataclass(frozen=True)
class Builder:
    """What users should hear of is added to `counts`."""

    plans: Sequence[Plan]
    learned: Place
    data: Place
    scratch: Place
    partition_bytes: int
    cluster: "Cluster | None"
    counts: Counter[str]

    def train(self) -> dict[str, Place]:
        folders = self._stored()
        for plan in self.plans:
            source = plan.find(self.data)
            (folders[plan.name] / _FINGERPRINTS).write_json(source.fingerprints())
            self._build(plan, source, folders, learns=True)
        return folders

    def refresh(self) -> tuple[dict[str, Place], list[str]]:
        """The folders to use, and the names of the tables that were finished again."""
        folders, rebuilt = self._stored(), list[str]()
        for plan in self.plans:
            found = self._fingerprints(plan)
            changed = [name for name in plan.table.joins if name in rebuilt]
            if changed and not found:
                raise InputError(
                    f"The table {changed[0]!r} has changed since training, and {plan.name!r} "
                    f"joins it. Put {plan.table.file} in {self.data} too."
                )
            if changed or found - set((folders[plan.name] / _FINGERPRINTS).read_json()):
                folders[plan.name] = self.scratch / plan.name / "finished"
                self._build(plan, plan.find(self.data), folders, learns=False)
                rebuilt.append(plan.name)
        return folders, rebuilt

    def _stored(self) -> dict[str, Place]:
        return stored_tables(self.learned, [plan.name for plan in self.plans])

    def _fingerprints(self, plan: Plan) -> set[str]:
        try:
            files = find_files(plan.table.location(self.data))
        except InputError:
            return set()
        return set(map(fingerprint, files))

    def _build(
        self, plan: Plan, source: Source, folders: Mapping[str, Place], learns: bool
    ) -> None:
        scratch, table = self.scratch / plan.name, plan.table
        ingested = ingest(source, scratch / "read", self.partition_bytes, self.cluster)
        if not ingested.rows:
            raise InputError(f"{source.name}, the table {plan.name!r}, has no rows.")
        # One partition is finished here before a worker would have been told of it.
        cluster = self.cluster if len(ingested.partitions) > 1 else None
        partitions = Partitions.of(ingested, scratch / "read", cluster)
        partitions = partitions.by_key(table.key, scratch / "shuffled")
        learned = self._stored()[plan.name]
        context = Context(learned, self.data, key=table.key, tables=folders, in_task=True)

        def run(learning: Pass) -> Summaries:
            summaries = partitions.each("learn steps", partial(_summarise, learning=learning))
            return reduce(lambda total, more: learning.merge([total, more]), summaries)

        if learns:
            learn(table.clean, context, run)
        finish = partial(_finish, plan=plan, context=context, origin=source.name)
        counts = sum(partitions.each(f"finish {plan.name}", finish), Counter[str]())
        for column, count in ingested.unreadable.items():
            counts[f"values of {column!r} could not be read, and count as missing"] = count
        counts["malformed rows were set aside"] = len(ingested.malformed)
        self.counts.update(
            {f"{what} (side table {plan.name!r})": n for what, n in counts.items() if n}
        )


def _summarise(table: pa.Table, partition: int, *, learning: Pass) -> Summaries:
    return learning.summarise(table)


def _finish(
    table: pa.Table, partition: int, *, plan: Plan, context: Context, origin: str
) -> Counter[str]:
    context = replace(context, counts=Counter())
    file = part_file(context.tables[plan.name], partition)
    table = clean(table, plan.table.clean, context)
    write_part(table, plan.table.key, plan.keeps, file, f"The table {plan.name!r} ({origin})")
    return context.counts
