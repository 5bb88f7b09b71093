"""Stored blocks of rows: what models train on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from shardfit.features.sparse import Sparse
from shardfit.jit import Floats
from shardfit.storage.place import Arrays, Place, nest, unnest

Views = dict[str, Sparse]
_TARGET = "_target"


class Loaded(NamedTuple):
    """A block in memory. The target is encoded, and the weights have mean 1 over training."""

    views: Views
    target: Floats
    weights: Floats


@dataclass(frozen=True)
class Block:
    """Where some rows of one fold lie: their features, then the outputs of stacked models.

    `recode` turns the stored target into the one that a model is to learn.
    """

    number: int
    fold: int
    rows: int
    files: tuple[Place, ...]
    recode: Callable[[Floats], Floats] | None = field(default=None, compare=False)

    def load(self) -> Loaded:
        """Map the block. Dask counts mapped pages against a worker, so don't keep it."""
        groups: dict[str, Arrays] = {}
        for file in self.files:
            groups |= unnest(file.read_arrays())
        stored = groups.pop(_TARGET)
        views = {name: Sparse.from_arrays(arrays) for name, arrays in groups.items()}
        target = self.recode(stored["values"]) if self.recode else stored["values"]
        return Loaded(views, target, stored["weights"])


def write_block(file: Place, block: Loaded) -> None:
    target = {"values": block.target, "weights": block.weights}
    file.write_arrays(_arrays(block.views) | nest({_TARGET: target}))


def write_views(file: Place, views: Mapping[str, Sparse]) -> None:
    file.write_arrays(_arrays(views))


def _arrays(views: Mapping[str, Sparse]) -> Arrays:
    return nest({name: view.to_arrays() for name, view in views.items()})
