"""The fifth stage: non-negative weights for the models, from their held-out predictions alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from shardfit.metrics import METRICS, Numbers
from shardfit.models.held_out import predictions_file, read_predictions, write_predictions
from shardfit.prepare.hashing import scramble
from shardfit.prepare.target import Target
from shardfit.storage import Place

if TYPE_CHECKING:
    from shardfit_cluster import Cluster

_PARTS = 10
# As if this many rows had favoured a plain mean: it decides only where real rows are few.
_PRIOR_ROWS = 0.5


@dataclass(frozen=True)
class Blend:
    """Weights for the models' predictions, on the scale that they were trained on."""

    weights: dict[str, float]
    intercept: float

    def __call__(self, predictions: Mapping[str, Numbers]) -> Numbers:
        weighted = [weight * predictions[name] for name, weight in self.weights.items() if weight]
        return sum(weighted, np.full(len(next(iter(predictions.values()))), self.intercept))


@dataclass(frozen=True)
class Blended:
    """`score` is on rows that the weights used for them weren't fitted to."""

    blend: Blend
    score: float
    baseline: float
    rows: int


def fit_blend(
    models: Mapping[str, Place],
    blocks: Sequence[int],
    target: Target,
    metric: str,
    cluster: "Cluster",
    place: Place,
) -> Blended:
    grams = sum(cluster.map("blend", _grams, blocks, models, target))
    names, whole = list(models), np.sum(grams, axis=0)
    without_part = [_solve(whole - gram, names) for gram in np.asarray(grams)]
    losses = cluster.map("score blend", _score, blocks, models, target, metric, without_part, place)
    rows = round(whole[0, 0])
    score, baseline = (METRICS[metric].score(total, rows) for total in np.sum(losses, axis=0))
    return Blended(_solve(whole, names), score, baseline, rows)


def _read(
    block: int, models: Mapping[str, Place], target: Target
) -> tuple[pa.Table, dict[str, Numbers], np.ndarray]:
    """A block's rows, each model's predictions for them, and the part that each row is in."""
    tables = {name: read_predictions(predictions_file(at, block)) for name, at in models.items()}
    rows = next(iter(tables.values()))
    if not all(table["row"].equals(rows["row"]) for table in tables.values()):
        raise RuntimeError(f"The models' predictions of block {block} are for different rows.")
    encoded = {name: target.encode(t["prediction"].to_numpy()) for name, t in tables.items()}
    return rows, encoded, scramble(rows["row"].to_numpy(), seed=2) % _PARTS


def _grams(block: int, models: Mapping[str, Place], target: Target) -> Numbers:
    """For each part, the products of the columns 1, predictions and truth: all a fit needs."""
    rows, predictions, parts = _read(block, models, target)
    truth = target.encode(rows["target"].to_numpy())
    columns = np.column_stack([np.ones(len(rows)), *predictions.values(), truth])
    return np.array([columns[parts == part].T @ columns[parts == part] for part in range(_PARTS)])


def _solve(gram: Numbers, names: list[str]) -> Blend:
    from scipy.optimize import nnls

    means = gram[0, 1:] / (gram[0, 0] + _PRIOR_ROWS)
    centred = gram[1:, 1:] - np.outer(gram[0, 1:], means)
    products = centred[:-1, :-1] + _PRIOR_ROWS * np.eye(len(names))
    with_truth = centred[:-1, -1] + _PRIOR_ROWS / len(names)
    root = np.linalg.cholesky(products)
    weights = nnls(root.T, np.linalg.solve(root, with_truth))[0]
    intercept = float(means[-1] - weights @ means[:-1])
    return Blend(dict(zip(names, weights.tolist(), strict=True)), intercept)


def _score(
    block: int,
    models: Mapping[str, Place],
    target: Target,
    metric: str,
    without_part: list[Blend],
    place: Place,
) -> tuple[float, float]:
    """The total loss of the blend, and of always predicting the training mean."""
    rows, predictions, parts = _read(block, models, target)
    by_part = np.array([blend(predictions) for blend in without_part])
    blended = target.decode(by_part[parts, np.arange(len(rows))])
    table = rows.drop_columns("prediction").append_column("prediction", pa.array(blended))
    write_predictions(predictions_file(place, block), table)
    truth, total = rows["target"].to_numpy(), METRICS[metric].total
    return total(truth, blended), total(truth, target.decode(np.zeros(len(rows))))
