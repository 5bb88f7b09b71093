"""Which rows a model may learn from or be scored on, and the count of those it may not."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardfit.errors import InputError
from shardfit.prepare.preparation import Preparation
from shardfit.prepare.step import with_columns
from shardfit.tables.columns import ID, TARGET, TARGET_TEXT, WEIGHT
from shardfit.tables.ingest import ROW, Ingested, Source
from shardfit.tables.values import BLANK, TEXT, as_category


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

    def check(self, recipe: Preparation, source: Source, ingested: Ingested) -> None:
        """Refuse a table of which too much is unusable, or nothing is left."""
        rows = self.kept + self.unusable + len(ingested.malformed)
        most = recipe.read.max_unusable
        if len(ingested.malformed) > most * rows:
            file, line, _, reason = ingested.malformed[0]
            raise InputError(
                f"{len(ingested.malformed):,} of {rows:,} rows are malformed, which is over "
                f"{most:.0%}. The first is {source.files[file].name}, line {line}: "
                f"{reason}"
            )
        lost = self.unusable + len(ingested.malformed)
        if self.first_unusable and lost > most * rows:
            row, value, fault = self.first_unusable
            also = ", or the row is malformed," if ingested.malformed else ""
            raise InputError(
                f"{recipe.target!r} is unusable{also} in {lost:,} of {rows:,} rows, which is over "
                f"{most:.0%}. It is first unusable in "
                f"{ingested.describe_row(row, source)}, where {value[:80]!r} is {fault}. "
                "Correct or remove those rows, or raise max_unusable under [read] in the recipe."
            )
        if self.filtered and not self.kept:
            raise InputError(f"No row of {source.name} meets {' and '.join(recipe.keep)}.")
        if not self.kept:
            raise InputError(f"{source.name} has no rows.")


def screen(table: pa.Table, recipe: Preparation) -> tuple[pa.Table, pa.Table, Screened]:
    """The rows to keep, those that are unusable with the reasons, and the counts.

    Kept rows have WEIGHT, and their class as TARGET where the job is to classify.
    """
    target = table[TARGET] if recipe.reads_target_as_number else as_category(table[TARGET_TEXT])
    wanted, wanted_target = np.ones(len(table), bool), np.ones(len(table), bool)
    for condition in recipe.conditions:
        if condition.column == recipe.target:
            wanted_target &= np.asarray(condition.holds(target))
        else:
            wanted &= np.asarray(condition.holds(table[condition.column]))
    weights = table[recipe.weight].to_numpy() if recipe.weight else np.ones(len(table))
    numbers = np.asarray(target) if recipe.reads_target_as_number else np.zeros(len(table))
    faults = {
        "missing": np.asarray(pc.equal(pc.utf8_trim_whitespace(table[TARGET_TEXT]), BLANK)),
        "not a number": np.isnan(numbers),
        "negative": (numbers < 0) & (not recipe.takes_negative_targets),
        f"beside a missing or negative {recipe.weight!r}": ~(weights >= 0),
    }
    unusable = wanted & np.any(list(faults.values()), axis=0)
    kept = wanted & wanted_target & ~unusable

    aside = table.select([ROW, TARGET_TEXT, *{ID} & {*table.column_names}]).filter(unusable)
    reasons = np.select([rows[unusable] for rows in faults.values()], list(faults), "")
    aside = aside.append_column("reason", pa.array(reasons, TEXT))
    first = aside.select([ROW, TARGET_TEXT, "reason"]).slice(0, 1).to_pylist()
    counts = Screened(
        int(kept.sum()),
        int((~kept & ~unusable).sum()),
        len(aside),
        (first[0][ROW], first[0][TARGET_TEXT], first[0]["reason"]) if first else None,
    )
    if recipe.positive_from is not None:
        target = as_category(pa.array((numbers >= recipe.positive_from).astype(int)))
    table = with_columns(table, {TARGET: target, WEIGHT: pa.array(weights)})
    return table if kept.all() else table.filter(kept), aside, counts
