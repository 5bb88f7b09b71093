"""scikit-learn estimators that train a run."""

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from shardfit.api.temporary import TemporaryRun
from shardfit.api.training import load, train
from shardfit.errors import InputError
from shardfit.recipes.file import read_recipe
from shardfit.storage import Location
from shardfit.tables.header import name_key
from shardfit.tables.values import as_category

if TYPE_CHECKING:
    from distributed import Client


class _Estimator(BaseEstimator):  # type: ignore[misc]
    """The settings are those of `shardfit.train`. After `fit`, `run_` is the run.

    `X` is a pandas or Arrow frame, or an array. Without a recipe, every column of it is used.
    """

    def __init__(
        self,
        recipe: Location | Mapping[str, Any] | None = None,
        *,
        preset: str = "balanced",
        metric: str | None = None,
        folds: int | None = None,
        random_state: int | None = None,
        workers: int | None = None,
        scheduler: str | None = None,
        client: "Client | None" = None,
    ) -> None:
        self.recipe = recipe
        self.preset = preset
        self.metric = metric
        self.folds = folds
        self.random_state = random_state
        self.workers = workers
        self.scheduler = scheduler
        self.client = client

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def __sklearn_clone__(self) -> Self:
        # A client is a connection, which clones share.
        return type(self)(**self.get_params(deep=False))

    def __getstate__(self) -> dict[str, Any]:
        """The run's folder is temporary, so its files travel along. A client can't."""
        state = dict(super().__getstate__(), client=None)
        if run := state.get("run_"):
            state["run_"] = {path: (run.place / path).read_bytes() for path in run.place.sizes()}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if files := state.get("run_"):
            with TemporaryRun() as temporary:
                for path, content in files.items():
                    (temporary.folder / path).parent.mkdir(parents=True, exist_ok=True)
                    (temporary.folder / path).write_bytes(content)
                self.run_ = temporary.lasting_as_long_as(load(temporary.folder))

    def _train(self, X: Any, y: NDArray[Any], metric: str | None) -> None:
        frame = _as_frame(X)
        check_consistent_length(frame, y)
        self._columns = list(frame.columns)
        self.n_features_in_ = len(self._columns)
        if hasattr(X, "columns"):
            self.feature_names_in_ = np.array(self._columns, object)
        chosen: dict[str, Any]
        if self.recipe is None:
            target = "target"
            while target in map(name_key, self._columns):
                target += "_"
            chosen = {"target": target, "use": self._columns}
        else:
            target, chosen = read_recipe(self.recipe).target, {"recipe": self.recipe}
        self.run_ = train(
            frame.assign(**{target: y}),
            preset=self.preset,
            metric=metric,
            folds=self.folds,
            seed=self.random_state,
            quiet=True,
            workers=self.workers,
            scheduler=self.scheduler,
            client=self.client,
            **chosen,
        )
        for note in self.run_.results.notes:
            if "looks like a leak" in note:
                warnings.warn(note, stacklevel=3)

    def _predict(self, X: Any) -> Any:
        check_is_fitted(self, "run_")
        frame = _as_frame(X)
        if not hasattr(X, "columns"):
            if frame.shape[1] != self.n_features_in_:
                raise InputError(
                    f"X has {frame.shape[1]} features, but {type(self).__name__} is expecting "
                    f"{self.n_features_in_} features as input."
                )
            frame.columns = pd.Index(self._columns)
        return self.run_.predict(frame)


class ShardfitRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """A blend that predicts a number. Without a recipe, `metric` is `rmse` unless it is given."""

    def fit(self, X: Any, y: Any) -> Self:
        metric = self.metric or ("rmse" if self.recipe is None else None)
        self._train(X, column_or_1d(y, warn=True), metric)
        return self

    def predict(self, X: Any) -> NDArray[np.float64]:
        return np.array(self._predict(X), np.float64)


class ShardfitClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """A blend that predicts a class. It aims at `log_loss`, so that it has probabilities."""

    def fit(self, X: Any, y: Any) -> Self:
        if self.metric not in (None, "log_loss"):
            raise InputError(f"metric must be 'log_loss', not {self.metric!r}: use shardfit.train.")
        labels = column_or_1d(y, warn=True)
        check_classification_targets(labels)
        self.classes_ = np.unique(labels)
        self._train(X, labels, "log_loss")
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """A column for each of `classes_`."""
        predicted = self._predict(X)
        target = self.run_.manifest.design.recipe.target
        names = [f"{target}_{label}" for label in as_category(list(self.classes_)).to_pylist()]
        return np.array(predicted.reindex(columns=names, fill_value=0.0), np.float64)

    def predict(self, X: Any) -> NDArray[Any]:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])


def _as_frame(rows: Any) -> pd.DataFrame:
    if hasattr(rows, "to_delayed") or hasattr(rows, "tocsr"):
        raise TypeError(
            f"X can't be a {type(rows).__name__}. Pass a pandas frame or a dense array; "
            "shardfit.train takes Dask frames, and makes its own features from text."
        )
    if hasattr(rows, "to_pandas"):
        rows = rows.to_pandas(types_mapper=pd.ArrowDtype)
    frame = pd.DataFrame(rows)
    names = frame.columns if hasattr(rows, "columns") else [f"x{n}" for n in range(frame.shape[1])]
    return frame.set_axis([str(name).strip() for name in names], axis=1)
