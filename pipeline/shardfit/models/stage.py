"""The fourth stage, once for each model: fit it on every split, and predict the held-out rows.

A model that others stack on is also fitted without each of a split's training folds. Those copies
give the training rows' outputs, so no model ever learns from a prediction of a row by a model
that saw it.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from shardfit.errors import InputError
from shardfit.features.blocks import Block, write_views
from shardfit.features.sparse import Sparse
from shardfit.features.stage import identity_file, stored_blocks
from shardfit.jit import Matrix
from shardfit.metrics import METRICS, Numbers
from shardfit.models.held_out import HeldOut, predictions_file
from shardfit.models.linear import read_linear
from shardfit.models.model import Model, Problem, Training
from shardfit.models.selection import SELECTED, NarrowedBlock, Narrowing, Selection
from shardfit.prepare.stage import Prepared
from shardfit.storage.place import Arrays, Place

_BLOCKS_PER_TASK = 4


@dataclass(frozen=True)
class Trained:
    """`score` is on held-out rows; a model that only feeds others has none."""

    score: float | None
    seconds: float
    outputs: int
    notes: list[str]
    curve: list[tuple[float, float]]
    chosen: dict[str, Any]
    cramped: list[int]


class Unseen(NamedTuple):
    """Blocks of a split, and the fitted copy that hasn't seen them."""

    fitted: Place
    split: int
    blocks: Sequence[Block]


@dataclass(frozen=True)
class ModelStage:
    """`features` and `inputs` are the folders of the stages that the model reads."""

    name: str
    model: Model
    metric: str
    is_stacked_on: bool
    prepared: Prepared
    features: Place
    inputs: Sequence[Place]
    place: Place
    is_scored: bool = True
    """If not, it only feeds other models, and keeps no held-out predictions."""

    def run(self, training: Training) -> Trained:
        started = time.perf_counter()
        training = self.narrow(replace(training, features=self.features))
        problems, unseen = self.plan(training.scratch)
        self.model.fit(problems, training)
        if self.model.is_linear and self.is_stacked_on:
            widths = [(name, training.widths[name]) for name in self.model.inputs]
            _widths_file(self.place, self.name).write_json(widths)
        results = training.cluster.map(f"predict {self.name}", self._predict, unseen)
        totals = [each for found, _ in results for each in found]
        return Trained(
            METRICS[self.metric].score(np.sum(totals, axis=0), self.model.threshold)
            if totals
            else None,
            time.perf_counter() - started,
            results[0][1] if results else self.prepared.target.outputs,
            training.notes,
            sorted(training.progress.curves.get(self.name, [])),
            training.chosen,
            training.cramped,
        )

    def narrow(self, training: Training) -> Training:
        """With the widths that the model will see, once it has selected its columns."""
        if self.model.selection:
            training = self._select(self.model.selection, training)
        if self.model.predicts and not self.model.width(training.widths):
            raise InputError(
                f"models.{self.name}: Its inputs, {', '.join(map(repr, self.model.inputs))}, have "
                "no columns to learn from. Give it others, or lower their min_rows."
            )
        return training

    def _select(self, selection: Selection, training: Training) -> Training:
        """Choose each split's columns. All get the same widths, so that they can share passes."""
        splits = self.prepared.splits
        chosen = training.cluster.map(f"select {self.name}", self._choose, splits, selection)
        first, above = chosen[0]
        widths = {name: max(int(kept[name].sum()) for kept, _ in chosen) for name in first}
        for split, (kept, _) in zip(splits, chosen, strict=True):
            Narrowing.of(kept, widths).write(_narrowing_file(training.scratch, split))
        count = sum(int(kept.sum()) for kept in first.values())
        capped = f"{count:,} (max_columns) of " if count < above else ""
        training.notes.append(
            f"{self.name} read {capped}the {above:,} columns, out of "
            f"{sum(map(len, first.values())):,}, with above the mean weight in {selection.by}."
        )
        return replace(training, widths={**training.widths, **widths})

    def _choose(self, split: int, selection: Selection) -> tuple[Arrays, int]:
        place = next(p for p in self.inputs if _widths_file(p, selection.by).exists())
        names, widths = zip(*_widths_file(place, selection.by).read_json(), strict=True)
        sizes = np.abs(read_linear(fitted_folder(place, split))["weights"]).sum(axis=1)
        by_input = dict(zip(names, np.split(sizes, np.cumsum(widths)[:-1]), strict=True))
        by_fold = self._blocks_by_fold(split)
        views = by_fold[min(by_fold.keys() - {split})][0].load().views
        return selection.choose(by_input, {n: views[n] for n in names if n in self.model.reads})

    def plan(self, scratch: Place) -> tuple[list[Problem], list[Unseen]]:
        """The copies to fit, and the blocks that each is to predict. It follows `narrow`."""
        problems: list[Problem] = []
        unseen: list[Unseen] = []
        for split in self.prepared.splits:
            by_fold = self._blocks_by_fold(split)
            for fold in [split, *(sorted(by_fold.keys() - {split}) if self.is_stacked_on else ())]:
                seen = [b for f in sorted(by_fold.keys() - {split, fold}) for b in by_fold[f]]
                if fold == split:
                    folder, size = fitted_folder(self.place, split), 1
                else:
                    folder, size = scratch / f"split-{split}-without-{fold}", _BLOCKS_PER_TASK
                if self.model.selection:
                    file = _narrowing_file(scratch, split)
                    file.copy_to(folder / SELECTED)
                    seen = [NarrowedBlock(**vars(block), narrowing=file) for block in seen]
                problems.append(Problem(tuple(seen), folder, is_first=not problems))
                blocks = by_fold.get(fold, [])
                starts = range(0, len(blocks), size)
                unseen += [Unseen(folder, split, blocks[at : at + size]) for at in starts]
        return problems, unseen

    def _blocks_by_fold(self, split: int) -> dict[int, list[Block]]:
        by_fold = defaultdict(list)
        recode = self.model.recoding(self.prepared.target)
        for block in stored_blocks(self.prepared, self.features):
            stacked = [outputs_file(place, split, block) for place in self.inputs]
            by_fold[block.fold].append(
                replace(block, files=(*block.files, *stacked), recode=recode)
            )
        return by_fold

    def _predict(self, unseen: Unseen) -> tuple[list[Numbers], int]:
        """The metric's totals on each held-out block, and how many outputs the model has."""
        fitted = self.model.open(unseen.fitted, self.prepared.target)
        totals = []
        for block in unseen.blocks:
            outputs = fitted(block.load().views)
            if self.is_stacked_on:
                views = {self.name: Sparse.from_dense(outputs)}
                write_views(outputs_file(self.place, unseen.split, block), views)
            if block.fold == unseen.split and self.model.predicts and self.is_scored:
                totals.append(self._persist(block, outputs))
        return totals, outputs.shape[1]

    def _persist(self, block: Block, outputs: Matrix) -> Numbers:
        target = self.prepared.target
        rows = identity_file(self.features, block.number).read_table()
        rows = rows.rename_columns([name.removeprefix("_") for name in rows.column_names])
        rows = rows.append_column("fold", pa.array(np.full(len(rows), block.fold, np.int32)))
        held = HeldOut(rows, target.decode(outputs[:, : target.outputs]), target)
        held.write(predictions_file(self.place, block.number))
        return held.totals(METRICS[self.metric])


def fitted_folder(place: Place, split: int) -> Place:
    return place / "fitted" / f"split-{split}"


def _widths_file(place: Place, name: str) -> Place:
    """Which input each of a linear model's weights is for, for models that select by them."""
    return place / f"widths-of-{name}.json"


def _narrowing_file(scratch: Place, split: int) -> Place:
    return scratch / f"split-{split}-{SELECTED}"


def outputs_file(place: Place, split: int, block: Block) -> Place:
    return place / "outputs" / f"split-{split}" / f"{block.number}.arrow"
