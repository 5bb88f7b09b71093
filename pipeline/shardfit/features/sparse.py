"""The one matrix type that features make and models read."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from shardfit.jit import Floats, Indices, Offsets
from shardfit.storage.place import Arrays


class Sparse(NamedTuple):
    """Compressed sparse rows. Unlike SciPy's, it costs nothing to make or to slice."""

    starts: Offsets
    columns: Indices
    values: Floats
    width: int

    @classmethod
    def from_dense(cls, dense: NDArray[Any]) -> Self:
        """NaN is left out: linear models and nets then read 0, and trees a missing value."""
        dense = np.ascontiguousarray(dense, np.float32)
        known = ~np.isnan(dense)
        rows, width = dense.shape
        columns = np.tile(np.arange(width, dtype=np.int32), (rows, 1))
        if known.all():
            return cls(width * np.arange(rows + 1), columns.ravel(), dense.ravel(), width)
        return cls(np.append(0, known.sum(axis=1).cumsum()), columns[known], dense[known], width)

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(arrays["starts"], arrays["columns"], arrays["values"], int(arrays["width"]))

    def to_arrays(self) -> Arrays:
        return {name: np.asarray(part) for name, part in self._asdict().items()}

    def binary(self) -> Self:
        return self._replace(values=np.ones(len(self.values), np.float32))

    def scaled(self, factors: Floats | np.float32) -> Self:
        return self._replace(values=self.values * factors)

    @property
    def rows(self) -> int:
        return len(self.starts) - 1


def side_by_side(views: Sequence[Sparse]) -> Any:
    """The views as one SciPy matrix, for other libraries' models."""
    from scipy import sparse

    parts = [sparse.csr_matrix((v.values, v.columns, v.starts), (v.rows, v.width)) for v in views]
    return sparse.hstack(parts, format="csr")


def split_by_view(by_column: NDArray[Any], views: Sequence[Sparse]) -> list[NDArray[Any]]:
    """Cut an array with a row for each column of all the views into each view's rows."""
    ends = accumulate(view.width for view in views)
    return [by_column[end - view.width : end] for view, end in zip(views, ends, strict=True)]
