"""The fourth stage, once for each model: fit it on every split, and predict the held-out rows.

A model that others stack on is also fitted without each of a split's training folds. Those copies
give the training rows' outputs, so no model ever learns from a prediction of a row by a model
that saw it.
"""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from shardfit.cache import Stored
from shardfit.features.blocks import Block, write_views
from shardfit.features.sparse import Sparse
from shardfit.features.stage import identity_file, stored_blocks
from shardfit.metrics import METRICS
from shardfit.models.held_out import predictions_file, write_predictions
from shardfit.models.model import Model, Problem, Training
from shardfit.prepare.stage import Prepared
from shardfit.prepare.target import Target
from shardfit.storage import Place
from shardfit.tables.columns import ID, TARGET
from shardfit.tables.ingest import ROW

_BLOCKS_PER_TASK = 4
_NAMES = {ROW: "row", ID: "id", TARGET: "target"}


@dataclass(frozen=True)
class Trained:
    """`score` is on held-out rows; a model that only feeds others has none."""

    score: float | None
    seconds: float
    outputs: int
    notes: list[str]
    curve: list[tuple[float, float]]


def fitted_folder(place: Place, split: int) -> Place:
    return place / "fitted" / f"split-{split}"


def train_model(
    model: Model,
    training: Training,
    prepared: Prepared,
    features: Place,
    inputs: Mapping[str, Stored[Trained]],
    metric: str,
    is_stacked_on: bool,
    place: Place,
) -> Trained:
    started = time.perf_counter()
    problems: list[Problem] = []
    tasks: list[tuple[Place, int, Sequence[Block]]] = []
    for split in prepared.splits:
        by_fold: dict[int, list[Block]] = defaultdict(list)
        for block in stored_blocks(prepared, features):
            stacked = [_outputs_file(each.place, split, block) for each in inputs.values()]
            by_fold[block.fold].append(replace(block, files=(*block.files, *stacked)))
        for fold in [split, *(by_fold.keys() - {split} if is_stacked_on else ())]:
            seen = tuple(b for f in sorted(by_fold.keys() - {split, fold}) for b in by_fold[f])
            inner = training.scratch / f"split-{split}-without-{fold}"
            folder = fitted_folder(place, split) if fold == split else inner
            problems.append(Problem(seen, folder, is_first=not problems))
            size = _BLOCKS_PER_TASK if fold != split else 1
            unseen = by_fold[fold]
            tasks += [(folder, split, unseen[at : at + size]) for at in range(0, len(unseen), size)]
    model.fit(problems, training)

    predictor = _Predictor(
        training.name, model, prepared.target, metric, is_stacked_on, features, place
    )
    results = training.cluster.map(f"predict {training.name}", predictor, tasks)
    held_out = sum(block.rows for block in prepared.blocks if block.fold in prepared.splits)
    total = sum(loss for loss, _ in results)
    return Trained(
        METRICS[metric].score(total, held_out) if model.predicts else None,
        time.perf_counter() - started,
        results[0][1],
        training.notes,
        sorted(training.progress.curves.get(training.name, [])),
    )


@dataclass(frozen=True)
class _Predictor:
    """Applies a fitted copy to blocks that it hasn't seen."""

    name: str
    model: Model
    target: Target
    metric: str
    is_stacked_on: bool
    features: Place
    place: Place

    def __call__(self, task: tuple[Place, int, Sequence[Block]]) -> tuple[float, int]:
        """The total loss on held-out rows, and how many outputs the model has."""
        folder, split, blocks = task
        fitted, loss = self.model.load(folder), 0.0
        for block in blocks:
            outputs = fitted(block.load()[0])
            if self.is_stacked_on:
                views = {self.name: Sparse.from_dense(outputs)}
                write_views(_outputs_file(self.place, split, block), views)
            if block.fold == split and self.model.predicts:
                loss += self._persist(block, self.target.decode(outputs[:, 0]))
        return loss, outputs.shape[1]

    def _persist(self, block: Block, predicted: np.ndarray) -> float:
        rows = identity_file(self.features, block.number).read_table()
        table = pa.table(
            {_NAMES[name]: rows[name] for name in rows.column_names}
            | {"fold": np.full(len(rows), block.fold, np.int32), "prediction": predicted}
        )
        write_predictions(predictions_file(self.place, block.number), table)
        return METRICS[self.metric].total(rows[TARGET].to_numpy(), predicted)


def _outputs_file(place: Place, split: int, block: Block) -> Place:
    return place / "outputs" / f"split-{split}" / f"{block.number}.arrow"
