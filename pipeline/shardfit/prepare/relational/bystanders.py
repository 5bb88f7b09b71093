"""Rows that are neither trained on nor scored, but still count in their group's aggregates.

Nothing is screened out when predicting. Were a group to lose rows in training, its aggregates
would differ from those in use, and under a filter on the target they would leak it.
"""

import pyarrow as pa
import pyarrow.compute as pc

from shardfit.tables.columns import TARGET, WEIGHT
from shardfit.tables.ingest import ROW


def with_bystanders(kept: pa.Table, everyone: pa.Table) -> pa.Table:
    """All the rows in order. Those that weren't kept have a null weight."""
    if len(kept) == len(everyone):
        return kept
    others = everyone.filter(pc.invert(pc.is_in(everyone[ROW], kept[ROW])))
    others = others.select([name for name in others.column_names if name != TARGET])
    return pa.concat_tables([kept, others], promote_options="default").sort_by(ROW)


def without_bystanders(table: pa.Table) -> pa.Table:
    return table.filter(pc.is_valid(table[WEIGHT])) if table[WEIGHT].null_count else table
