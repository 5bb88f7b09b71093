"""The fifth stage: non-negative weights for the models, from their held-out predictions alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from shardfit.ensemble.weights import Blend, convex_weights, least_squares_weights
from shardfit.metrics import METRICS, Numbers, probability_of_truth
from shardfit.models.held_out import HeldOut, predictions_file
from shardfit.prepare.target import ClassTarget, Target
from shardfit.storage.place import Place
from shardfit.tables.hashing import scramble

if TYPE_CHECKING:
    from shardfit_cluster import Cluster

_PARTS = 10
_MOST_ROWS = 200_000  # more would not move a handful of weights
_FEWEST_BLOCKS = 10


@dataclass(frozen=True)
class Blended:
    """`score` is on rows that the weights used for them weren't fitted to.

    `confusion` holds, for each true class, the rows predicted as each class; `class_losses`
    is the mean log loss of each true class.
    """

    blend: Blend
    score: float
    baseline: float
    rows: int
    confusion: list[list[int]] | None = None
    class_losses: list[float] | None = None


@dataclass(frozen=True)
class Blender:
    """`models` are the folders that hold each model's `predictions`."""

    models: Mapping[str, Place]
    target: Target
    metric: str

    def fit(
        self,
        rows_by_block: Mapping[int, int],
        cluster: "Cluster",
        place: Place,
        equal: bool = False,
    ) -> Blended:
        """Weigh the models, or take their plain mean, and store the blend's own predictions."""
        rows, names, metric = sum(rows_by_block.values()), list(self.models), METRICS[self.metric]
        if equal:
            blend, *by_part = [Blend(dict.fromkeys(names, 1 / len(names)))] * (1 + _PARTS)
        else:
            # Blocks are random samples of their folds, so most of a large table's needn't be read.
            every = min(rows // _MOST_ROWS, len(rows_by_block) // _FEWEST_BLOCKS)
            some = list(rows_by_block)[:: every or 1]
            stride = -(-sum(rows_by_block[block] for block in some) // _MOST_ROWS)
            sample = np.vstack(cluster.map("blend", self._sample, some, stride))
            classify = isinstance(self.target, ClassTarget)
            solve = convex_weights if classify else least_squares_weights
            parts, weights, truth, predictions = *sample[:, :3].T, sample[:, 3:]
            blend, *by_part = (
                solve(names, predictions, truth, weights / weights.mean() * (parts != part))
                for part in range(-1, _PARTS)
            )
        scored = cluster.stream("score blend", self._score, rows_by_block, by_part, place)
        totals, baseline, by_class = next(scored)
        for more in scored:
            totals, baseline, by_class = totals + more[0], baseline + more[1], by_class + more[2]
        blend = replace(blend, threshold=metric.threshold(totals))
        blended = Blended(blend, metric.score(totals), metric.score(baseline), rows)
        if not len(by_class):
            return blended
        confusion, losses = by_class[:, :-1], by_class[:, -1]
        mean_losses = losses / np.maximum(confusion.sum(axis=1), 1)
        return replace(
            blended, confusion=confusion.astype(int).tolist(), class_losses=mean_losses.tolist()
        )

    def _read(self, block: int) -> tuple[HeldOut, dict[str, Numbers], np.ndarray]:
        """A block's rows, each model's encoded predictions, and each row's part."""
        held = {
            n: HeldOut.read(predictions_file(p, block), self.target) for n, p in self.models.items()
        }
        first = next(iter(held.values()))
        if not all(each.rows["row"].equals(first.rows["row"]) for each in held.values()):
            raise RuntimeError(f"The models' predictions of block {block} are for different rows.")
        encoded = {name: self.target.encode(each.predicted) for name, each in held.items()}
        parts = scramble(first.rows["row"].to_numpy(), seed=2) % _PARTS
        return first, encoded, parts.astype(int)[:, None]

    def _sample(self, block: int, stride: int) -> Numbers:
        """Part, weight, truth, and each model's prediction or probability of the true class."""
        held, predictions, parts = self._read(block)
        truth = self.target.encode(held.truth)
        columns: Sequence[Numbers] = list(predictions.values())
        if isinstance(self.target, ClassTarget):
            columns = [probability_of_truth(truth, each) for each in columns]
        return np.column_stack([parts, held.weights, truth, *columns])[::stride]

    def _score(
        self, block: int, by_part: list[Blend], place: Place
    ) -> tuple[Numbers, Numbers, Numbers]:
        """The metric's totals for the blend and the naive baseline, and the classes' tallies."""
        held, predictions, parts = self._read(block)
        outputs = np.zeros_like(held.predicted) + np.take([b.intercept for b in by_part], parts)
        for name, own in predictions.items():
            outputs += np.take([blend.weights[name] for blend in by_part], parts) * own
        blended = replace(held, predicted=self.target.decode(outputs))
        blended.write(predictions_file(place, block))
        naive = np.broadcast_to(self.target.decode(self.target.baseline), outputs.shape)
        metric = METRICS[self.metric]
        return (
            blended.totals(metric),
            replace(held, predicted=naive).totals(metric),
            _tally(blended),
        )


def _tally(held: HeldOut) -> Numbers:
    """A row for each true class: its rows by likeliest class, and last their total log loss."""
    if not isinstance(held.target, ClassTarget):
        return np.zeros(0)
    tally, truth = np.zeros((held.target.outputs, held.target.outputs + 1)), held.truth
    np.add.at(tally, (truth.astype(int), held.predicted.argmax(axis=1)), 1)
    np.add.at(tally[:, -1], truth.astype(int), -np.log(probability_of_truth(truth, held.predicted)))
    return tally
