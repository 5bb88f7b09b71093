"""Stored blocks of rows: what models train on."""

from collections.abc import Mapping
from dataclasses import dataclass

from shardfit.features.sparse import Sparse
from shardfit.jit import Floats
from shardfit.storage import Arrays, Place, nest, unnest

Views = dict[str, Sparse]
_TARGET = "_target"


@dataclass(frozen=True)
class Block:
    """Where some rows of one fold lie: their features, then the outputs of stacked models."""

    number: int
    fold: int
    rows: int
    files: tuple[Place, ...]

    def load(self) -> tuple[Views, Floats]:
        """Map the views and the encoded target. Dask counts mapped pages, so don't keep them."""
        groups: dict[str, Arrays] = {}
        for file in self.files:
            groups |= unnest(file.read_arrays())
        target = groups.pop(_TARGET)["values"]
        return {name: Sparse.from_arrays(arrays) for name, arrays in groups.items()}, target


def write_views(file: Place, views: Mapping[str, Sparse], target: Floats | None = None) -> None:
    groups = {name: view.to_arrays() for name, view in views.items()}
    file.write_arrays(nest(groups if target is None else groups | {_TARGET: {"values": target}}))
