"""Column selection: a model reads only the columns that a linear model found useful.

The choice reads the target, so each split has its own. Blocks are narrowed as they are loaded,
and no second copy of them is stored.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from pydantic import PositiveInt

from shardfit.features.blocks import Block, Loaded, Views
from shardfit.features.sparse import Sparse
from shardfit.jit import Floats, Indices, Offsets, kernel, span
from shardfit.settings import Settings
from shardfit.storage.place import Arrays, Place, nest, unnest

SELECTED = "selected.arrow"


class Selection(Settings):
    """Of the inputs shared with the linear model `by`, the columns whose weight there is above
    the mean size. Under a cap, those that move its predictions most."""

    by: str
    max_columns: PositiveInt | None = None

    def choose(self, sizes: Arrays, sample: Views) -> tuple[Arrays, int]:
        """Whether each column of the `sample`'s views is kept, and how many were before the cap.

        `sizes` are those of the linear model's weights, for each of its inputs.
        """
        every = np.concatenate(list(sizes.values()))
        own = np.concatenate([sizes[name] for name in sample])
        kept = np.flatnonzero(own > every.sum(dtype=np.float64) / max(1, len(every)))
        above = len(kept)
        if self.max_columns and above > self.max_columns:
            squares = [np.bincount(v.columns, v.values**2, v.width) for v in sample.values()]
            effects = (own**2 * np.concatenate(squares))[kept]
            kept = kept[np.lexsort((-own[kept], -effects))[: self.max_columns]]
        is_kept = np.zeros(len(own), bool)
        is_kept[kept] = True
        ends = np.cumsum([view.width for view in sample.values()])
        return dict(zip(sample, np.split(is_kept, ends[:-1]), strict=True)), above


@dataclass(frozen=True)
class Narrowing:
    """For each narrowed view: its new `width`, and each column's new position or -1."""

    views: Mapping[str, Arrays]

    @classmethod
    def of(cls, is_kept: Arrays, widths: Mapping[str, int]) -> Self:
        return cls(
            {
                name: {
                    "positions": np.where(kept, np.cumsum(kept) - 1, -1).astype(np.int32),
                    "width": np.array(widths[name]),
                }
                for name, kept in is_kept.items()
            }
        )

    @classmethod
    def read(cls, file: Place) -> Self:
        return cls(unnest(file.read_arrays()))

    def write(self, file: Place) -> None:
        file.write_arrays(nest(self.views))

    def __call__(self, views: Views) -> Views:
        return views | {
            name: Sparse(*_keep(*views[name][:3], own["positions"]), int(own["width"]))
            for name, own in self.views.items()
        }


@dataclass(frozen=True)
class NarrowedBlock(Block):
    narrowing: Place = field(kw_only=True)

    def load(self) -> Loaded:
        loaded = super().load()
        return loaded._replace(views=Narrowing.read(self.narrowing)(loaded.views))


@kernel
def _keep(
    starts: Offsets, columns: Indices, values: Floats, positions: Indices
) -> tuple[Offsets, Indices, Floats]:
    # Every entry is written and only kept ones are counted, since a branch would be mispredicted.
    new_starts, count = np.zeros(len(starts), np.int64), np.uint64(0)
    new_columns, new_values = np.empty(len(columns), np.int32), np.empty(len(columns), np.float32)
    for row in range(len(starts) - 1):
        for at in span(starts, row):
            position = positions[np.uint32(columns[at])]
            new_columns[count], new_values[count] = position, values[at]
            count += np.uint64(position >= 0)
        new_starts[row + 1] = count
    return new_starts, new_columns[:count], new_values[:count]
