"""Growing scikit-learn's trees, and reading them out into arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import ensemble
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from shardfit.errors import InputError
from shardfit.features.blocks import Block
from shardfit.features.sparse import side_by_side
from shardfit.models.forests import FILE, AdaBoost, Bagging, Forest, GradientBoosting, Grown
from shardfit.models.losses import one_hot
from shardfit.models.model import Problem, Training
from shardfit.models.products import is_dense, to_dense
from shardfit.models.tree_arrays import Tree, pack
from shardfit.storage.place import Arrays

_MOST_DENSE_CELLS = 25 * 10**6
_NEVER = -100.0  # the score of a class that a fit had no row of


class Grove(NamedTuple):
    """Fitted trees, and the arrays that turn their sums into a prediction."""

    trees: list[Tree]
    others: Arrays


@dataclass(frozen=True)
class Grower:
    model: Grown
    name: str
    seed: int
    outputs: int

    def fit_alone(self, problem: Problem) -> None:
        self.store([self.grow(problem.blocks, self.model.tree_count, 0)], problem)

    def grow(self, blocks: Sequence[Block], trees: int, part: int) -> Grove:
        rows, target, weights = self._load(blocks)
        classes = None
        if self.outputs > 1:
            classes, target = np.unique(target.astype(int), return_inverse=True)
        seed = (self.seed + self.model.seed + part * 1_000_003) % 2**32
        estimator = estimator_of(self.model, classes is not None, trees, seed)
        try:
            estimator.fit(rows, target, sample_weight=weights)
        except ValueError as error:
            # Such as boosting on one class alone, or a first tree that is no better than chance.
            raise InputError(f"models.{self.name}: It can't learn these rows: {error}") from error
        return self._read_out(estimator, classes, rows[:1])

    def store(self, groves: Sequence[Grove], problem: Problem) -> None:
        packed = pack([tree for grove in groves for tree in grove.trees])
        if self.model.is_averaged:
            packed["values"] /= len(packed["roots"])
        (problem.place / FILE).write_arrays(packed | groves[0].others)

    def _load(self, blocks: Sequence[Block]) -> tuple[Any, np.ndarray, np.ndarray]:
        """Rows without weight are left out: they would still count towards a leaf's size."""
        loaded = [block.load() for block in blocks]
        inputs = [self.model.select(each.views) for each in loaded]
        target = np.concatenate([each.target for each in loaded])
        weights = np.concatenate([each.weights for each in loaded])
        cells = len(target) * sum(view.width for view in inputs[0])
        entries = sum(len(view.values) for views in inputs for view in views)
        # The splitter for dense rows is the faster, and from half full on they are no larger.
        if is_dense(inputs[0]) and cells < max(_MOST_DENSE_CELLS, 2 * entries):
            rows = np.vstack([to_dense(views) for views in inputs])
        else:
            rows = sparse.vstack([side_by_side(views) for views in inputs], format="csr")
        kept = weights > 0
        return (rows, target, weights) if kept.all() else (rows[kept], target[kept], weights[kept])

    def _read_out(self, fitted: Any, classes: np.ndarray | None, any_row: Any) -> Grove:
        if isinstance(self.model, GradientBoosting):
            return self._read_boosted(fitted, classes, any_row)
        trees = [_tree(each) for each in getattr(fitted, "estimators_", [fitted])]
        start = np.zeros(self.outputs, np.float32)
        if isinstance(self.model, Bagging):
            pairs = zip(trees, fitted.estimators_features_, strict=True)
            trees = [t._replace(column=drawn[np.maximum(t.column, 0)]) for t, drawn in pairs]
        if isinstance(self.model, AdaBoost):
            votes = fitted.estimator_weights_[: len(trees)]
            if classes is None:
                trees = [tree._replace(first_output=at) for at, tree in enumerate(trees)]
                return Grove(trees, {"votes": votes})
            # SAMME's scores, less a term that all classes share.
            votes = votes / votes.sum() * len(classes) / max(1, len(classes) - 1) ** 2
            trees = [
                tree._replace(values=vote * one_hot(tree.values.argmax(axis=1), len(classes)))
                for tree, vote in zip(trees, votes, strict=True)
            ]
            start = self._start(classes)
        if classes is not None:
            spread = np.eye(self.outputs, dtype=np.float32)[classes]
            trees = [tree._replace(values=tree.values @ spread) for tree in trees]
        return Grove(trees, {"start": start})

    def _read_boosted(self, fitted: Any, classes: np.ndarray | None, any_row: Any) -> Grove:
        """Each round has a tree for each class, or just one for a number or the last of two."""
        rounds, rate = fitted.estimators_, fitted.learning_rate
        outputs = np.zeros(1, int) if classes is None else classes[-rounds.shape[1] :]
        score = fitted.predict if classes is None else fitted.decision_function
        start = np.zeros(1, np.float32) if classes is None else self._start(classes)
        added = [sum(each.predict(any_row)[0] for each in own) for own in rounds.T]
        start[outputs] = np.ravel(score(any_row)) - rate * np.array(added)
        trees = [
            tree._replace(values=rate * tree.values, first_output=output)
            for own, output in zip(rounds.T, outputs, strict=True)
            for tree in map(_tree, own)
        ]
        return Grove(trees, {"start": start})

    def _start(self, classes: np.ndarray) -> np.ndarray:
        return np.where(np.isin(range(self.outputs), classes), 0, _NEVER).astype(np.float32)


def fit_grown(model: Grown, problems: Sequence[Problem], training: Training) -> None:
    grower = Grower(model, training.name, training.seed, training.target.outputs)
    alone = []
    for problem in problems:
        most_parts = model.tree_count if model.is_averaged else 1
        parts = problem.parts(model.max_rows)[:most_parts]
        if len(parts) == 1:
            alone.append(training.sample(problem, model.max_rows))
            continue
        from shardfit.models.forests_blockwise import grow_blockwise

        with training.cluster.scope():
            grower.store(grow_blockwise(grower, parts), problem)
        if problem.is_first:
            rows = sum(part.rows for part in parts)
            training.notes.append(
                f"{training.name} only approximates its single-machine form: each tree saw one of "
                f"{len(parts)} parts of about {rows // len(parts):,} of the {problem.rows:,} rows."
            )
    memory = model.memory(training.widths)
    training.cluster.map(training.name, grower.fit_alone, alone, memory=memory)


def estimator_of(model: Grown, classifies: bool, trees: int, seed: int) -> Any:
    def named(family: str) -> Any:
        return getattr(ensemble, family + ("Classifier" if classifies else "Regressor"))

    tree = DecisionTreeClassifier if classifies else DecisionTreeRegressor
    shape = {
        "max_depth": model.depth,
        "min_samples_split": model.min_split_rows,
        "min_samples_leaf": model.min_leaf_rows,
    }
    columns = {"max_features": model.column_share}
    many = {"n_estimators": trees, "random_state": seed}
    match model:
        case Forest():
            return named("ExtraTrees" if model.extra else "RandomForest")(
                **shape, **columns, **many
            )
        case Bagging():
            return named("Bagging")(tree(**shape), max_samples=model.row_share, **columns, **many)
        case AdaBoost():
            return named("AdaBoost")(tree(**shape, **columns), learning_rate=model.rate, **many)
        case GradientBoosting():
            own = {"learning_rate": model.rate, "subsample": model.row_share}
            loss = "log_loss" if classifies else model.loss
            return named("GradientBoosting")(loss=loss, **own, **shape, **columns, **many)
    return tree(**shape, **columns, random_state=seed)


def _tree(fitted: Any) -> Tree:
    nodes = fitted.tree_
    column, threshold = np.array(nodes.feature), np.array(nodes.threshold)
    left, right = np.array(nodes.children_left), np.array(nodes.children_right)
    return Tree(column, threshold, left, right, nodes.value[:, 0].astype(np.float32))
