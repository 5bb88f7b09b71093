"""One net of an ensemble while it trains."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from shardfit.features.sparse import Sparse, split_by_view
from shardfit.jit import Floats, Matrix
from shardfit.models.losses import softmax
from shardfit.models.net_layers import Layers, adam_step
from shardfit.models.products import aligned_zeros, descend, gather
from shardfit.storage.place import Arrays

# Adagrad's history starts above zero, so that a rare column's first steps are not its largest.
_FIRST_HISTORY = 3e-3
_ROWS_AT_A_TIME = 16_384


@dataclass(frozen=True)
class Pace:
    """Learning rates, which fall to nothing over the second half of `total_rows`."""

    sparse_rate: float
    dense_rate: float
    huber: float
    dropout: float
    batch_rows: int
    total_rows: int


class Member:
    """A sparse layer with a row of weights for each column, under dense layers."""

    def __init__(self, columns: int, sizes: Sequence[int], random: np.random.Generator) -> None:
        self.layers, self._gradient = Layers(sizes), Layers(sizes)
        self.layers.randomise(random)
        self.state: Arrays = {
            "table": aligned_zeros(columns, sizes[0]),
            "history": np.full(columns, _FIRST_HISTORY, np.float32),
            "dense": self.layers.flat,
            "moments": np.zeros((2, len(self.layers.flat)), np.float32),
            "steps_and_rows": np.zeros(2),
        }

    def learn(
        self,
        views: Sequence[Sparse],
        target: Floats,
        weights: Floats,
        pace: Pace,
        random: np.random.Generator,
    ) -> float:
        """Pass over a block once, and return the mean squared error or log loss met on the way.

        A block's rows are already in random order, so a batch is a slice and nothing is copied.
        """
        width = self.state["table"].shape[1]
        add_rows, step_rows = gather(width), descend(width)
        tables, histories = (split_by_view(self.state[n], views) for n in ("table", "history"))
        inputs = list(zip(views, tables, histories, strict=True))
        steps, rows_seen = self.state["steps_and_rows"].tolist()
        total_loss = 0.0
        for start, stop in _batches(len(target), pace.batch_rows, random):
            sums = np.zeros((stop - start, width), np.float32)
            for view, table, _ in inputs:
                add_rows(view.starts[start : stop + 1], view.columns, view.values, table, sums)
            kept: np.ndarray | None = None
            if pace.dropout:
                kept = (random.random(sums.shape, "f4") > pace.dropout) / np.float32(
                    1 - pace.dropout
                )
            activations = self.layers.forward(sums, kept)
            loss, slopes = _loss_and_slopes(activations[-1], target[start:stop], pace.huber)
            total_loss += loss
            slopes *= weights[start:stop, None]
            slopes = self.layers.backward(activations, slopes, self._gradient, kept)

            share = min(1.0, max(0.01, 2 * (1 - rows_seen / pace.total_rows)))
            steps, rows_seen = steps + 1, rows_seen + stop - start
            energies, rate = np.vecdot(slopes, slopes) / width, share * pace.sparse_rate
            for view, table, history in inputs:
                starts = view.starts[start : stop + 1]
                step_rows(starts, view.columns, view.values, slopes, energies, rate, table, history)
            moments, rate = self.state["moments"], share * pace.dense_rate
            adam_step(self.layers.flat, self._gradient.flat, moments, rate, steps)
        self.state["steps_and_rows"][:] = steps, rows_seen
        return total_loss / len(target)

    def restore(self, state: Arrays) -> None:
        for name, array in self.state.items():
            array[:] = state[name]

    def average(self, shards: Iterable[Arrays]) -> None:
        """Take the mean of copies that set out from this state and trained on different rows.

        A column's rows are weighed by how much each shard learned about it. A plain mean would
        divide a rare word's one update by the number of shards.
        """
        table, history = self.state["table"], self.state["history"]
        learned = np.zeros_like(history)
        for copies, shard in enumerate(shards, 1):
            for name in ("dense", "moments", "steps_and_rows"):
                self.state[name] += (shard[name] - self.state[name]) / copies
            gained = shard["history"] - history
            learned += gained
            share = gained / np.maximum(learned, 1e-30)
            for rows in _slices(len(table)):
                table[rows] += share[rows, None] * (shard["table"][rows] - table[rows])
        history += learned

    def stored(self) -> Arrays:
        """What predicting needs. A byte for each sparse weight is exact enough."""
        table = self.state["table"]
        quantised, steps = np.empty(table.shape, np.int8), np.empty(len(table), np.float32)
        for rows in _slices(len(table)):
            steps[rows] = np.abs(table[rows]).max(axis=1) / 127 + np.float32(1e-30)
            with np.errstate(invalid="ignore"):  # a diverged net is refused by its steps
                quantised[rows] = np.rint(table[rows] / steps[rows, None])
        return {"table": quantised, "steps": steps, "dense": self.layers.flat}


def predict_stored(stored: Arrays, layers: Layers, views: Sequence[Sparse]) -> np.ndarray:
    width = stored["table"].shape[1]
    sums = np.zeros((views[0].rows, width), np.float32)
    tables, steps = (split_by_view(stored[name], views) for name in ("table", "steps"))
    for view, table, step in zip(views, tables, steps, strict=True):
        values = view.values * step.take(view.columns)
        gather(width, quantised=True)(view.starts, view.columns, values, table, sums)
    outputs = layers.forward(sums)[-1]
    return outputs if outputs.shape[1] == 1 else softmax(outputs)


def _loss_and_slopes(outputs: Matrix, target: Floats, huber: float) -> tuple[float, Matrix]:
    """One output is a number, under Huber's loss; more are classes, under softmax."""
    if outputs.shape[1] == 1:
        errors = outputs - target[:, None]
        return float(np.vdot(errors, errors)), errors.clip(-huber, huber)
    slopes, true_classes = softmax(outputs), (np.arange(len(target)), target.astype(int))
    loss = -float(np.log(slopes[true_classes] + 1e-15).sum())
    slopes[true_classes] -= 1
    return loss, slopes


def _batches(rows: int, size: int, random: np.random.Generator) -> list[tuple[int, int]]:
    """Slices in random order, cut at a random offset so that each pass makes other batches."""
    cuts = np.unique([0, *range(random.integers(size), rows, size), rows])
    return [(cuts[at], cuts[at + 1]) for at in random.permutation(len(cuts) - 1)]


def _slices(rows: int) -> list[slice]:
    """Pieces of a table small enough that their temporaries don't add to the peak of memory."""
    return [slice(start, start + _ROWS_AT_A_TIME) for start in range(0, rows, _ROWS_AT_A_TIME)]
