"""Which rows a model may learn from or be scored on, and the count of those it may not."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardfit.errors import InputError
from shardfit.recipe import Recipe
from shardfit.tables.columns import ID, TARGET, TARGET_TEXT
from shardfit.tables.ingest import ROW, Ingested, Source

_MOST_UNUSABLE = 0.05


@dataclass(frozen=True)
class Screened:
    """`first_unusable` is the number, written target and fault of the first such row."""

    kept: int = 0
    filtered: int = 0
    unusable: int = 0
    first_unusable: tuple[int, str, str] | None = None

    def __add__(self, later: "Screened") -> "Screened":
        return Screened(
            self.kept + later.kept,
            self.filtered + later.filtered,
            self.unusable + later.unusable,
            self.first_unusable or later.first_unusable,
        )

    def check(self, recipe: Recipe, source: Source, ingested: Ingested) -> None:
        """Refuse a table of which too much is unusable, or nothing is left."""
        rows = self.kept + self.unusable + len(ingested.malformed)
        if len(ingested.malformed) > _MOST_UNUSABLE * rows:
            file, line, _, reason = ingested.malformed[0]
            raise InputError(
                f"{len(ingested.malformed):,} of {rows:,} rows are malformed, which is over "
                f"{_MOST_UNUSABLE:.0%}. The first is {source.files[file].name}, line {line}: {reason}"
            )
        if self.first_unusable and self.unusable > _MOST_UNUSABLE * rows:
            row, value, fault = self.first_unusable
            raise InputError(
                f"{recipe.target!r} is unusable in {self.unusable:,} of {rows:,} rows, which is over "
                f"{_MOST_UNUSABLE:.0%}. The first is {ingested.describe_row(row, source)}, where "
                f"{value[:80]!r} is {fault}. Correct or remove those rows."
            )
        if self.filtered and not self.kept:
            raise InputError(f"No row of {source.name} meets {' and '.join(recipe.keep)}.")
        if not self.kept:
            raise InputError(f"{source.name} has no rows.")


def screen(table: pa.Table, recipe: Recipe) -> tuple[pa.Array, pa.Table, Screened]:
    """Which rows to keep, the rows whose target is unusable with the reasons, and the counts."""
    target = table[TARGET].to_numpy()
    wanted, wanted_target = np.ones(len(table), bool), np.ones(len(table), bool)
    for condition in recipe.conditions:
        if condition.column == recipe.target:
            wanted_target &= np.asarray(condition.holds(table[TARGET]))
        else:
            wanted &= np.asarray(condition.holds(table[condition.column]))
    negative = (target < 0) & (not recipe.takes_negative_targets)
    unusable = wanted & (np.isnan(target) | negative)
    kept = wanted & wanted_target & ~unusable

    identity = [name for name in (ROW, ID, TARGET_TEXT) if name in table.column_names]
    aside = table.select(identity).filter(unusable)
    blank = np.asarray(pc.equal(pc.utf8_trim_whitespace(aside[TARGET_TEXT]), ""))
    faults = np.select([negative[unusable], blank], ["negative", "missing"], "not a number")
    aside = aside.append_column("reason", pa.array(faults, pa.large_string()))
    first = aside.select([ROW, TARGET_TEXT, "reason"]).slice(0, 1).to_pylist()
    counts = Screened(
        int(kept.sum()),
        int((~kept & ~unusable).sum()),
        len(aside),
        (first[0][ROW], first[0][TARGET_TEXT], first[0]["reason"]) if first else None,
    )
    return pa.array(kept), aside, counts
