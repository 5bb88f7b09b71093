"""The distributed TF-IDF on its own, as a scikit-learn transformer."""

from functools import partial
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from shardfit.errors import InputError
from shardfit.features.feature import Rows
from shardfit.features.hashed import Characters, TfIdf, Words
from shardfit.features.sparse import side_by_side
from shardfit.storage.place import Arrays
from shardfit.tables.memory import as_arrow
from shardfit.tables.values import as_text

_COLUMN = "text"


class TfidfVectorizer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """TF-IDF of a Dask series of text, or of any sequence of it, in rows of length 1.

    Document frequencies are counted over all partitions, on Dask's current scheduler. Terms are
    hashed, and the columns are the commonest of them.
    """

    def __init__(
        self,
        *,
        analyzer: Literal["word", "char"] = "word",
        ngram_range: tuple[int, int] = (1, 1),
        min_df: int = 1,
        max_features: int = 200_000,
        sublinear_tf: bool = False,
    ) -> None:
        self.analyzer = analyzer
        self.ngram_range = ngram_range
        self.min_df = min_df
        self.max_features = max_features
        self.sublinear_tf = sublinear_tf

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags

    def fit(self, texts: Any, y: object = None) -> Self:
        feature = self._feature()
        if hasattr(texts, "to_delayed"):
            from dask import bag

            whole = bag.from_delayed(texts.to_delayed()).reduction(
                partial(_summarise, feature=feature), lambda parts: feature.merge(list(parts))
            )
            state = whole.apply(feature.finish).to_delayed().compute()
        else:
            state = feature.finish(_summarise(texts, feature))
        if not len(state["buckets"]):
            raise InputError(f"No term is in {self.min_df} or more of the texts. Lower min_df.")
        self.feature_, self.state_ = feature, state
        return self

    def transform(self, texts: Any) -> Any:
        """A CSR matrix; for a Dask series, a lazy Dask array with one for each partition."""
        check_is_fitted(self)
        if not hasattr(texts, "to_delayed"):
            return _transform(texts, self.feature_, self.state_)
        import dask.array as da
        from dask.delayed import delayed

        state, width = delayed(self.state_, traverse=False), len(self.state_["buckets"])
        meta = sparse.csr_matrix((0, width), dtype=np.float32)
        blocks = [delayed(_transform)(part, self.feature_, state) for part in texts.to_delayed()]
        arrays = [da.from_delayed(block, (np.nan, width), meta=meta) for block in blocks]
        return da.concatenate(arrays, allow_unknown_chunksizes=True)

    def _feature(self) -> TfIdf:
        settings: dict[str, Any] = {
            "ngrams": self.ngram_range,
            "min_rows": self.min_df,
            "max_columns": self.max_features,
            "sublinear": self.sublinear_tf,
        }
        if self.analyzer == "word":
            return Words(kind="words", columns=(_COLUMN,), **settings)
        if self.analyzer == "char":
            return Characters(kind="characters", column=_COLUMN, **settings)
        raise InputError(f"analyzer must be 'word' or 'char', not {self.analyzer!r}.")


def _rows(texts: Any) -> Rows:
    if isinstance(texts, str) or getattr(texts, "ndim", 1) != 1:
        raise InputError(f"Give one column of texts, not a {type(texts).__name__}.")
    column = texts if hasattr(texts, "__len__") else list(texts)
    return Rows(pa.table({_COLUMN: as_text(as_arrow({_COLUMN: column})[0])}))


def _summarise(texts: Any, feature: TfIdf) -> Arrays:
    return feature.summarise(_rows(texts))


def _transform(texts: Any, feature: TfIdf, state: Arrays) -> Any:
    matrix = side_by_side([feature.load(state)(_rows(texts))])
    matrix.sort_indices()
    return matrix
