"""A trained pipeline: from rows as they are read to blended predictions, without Dask."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from shardfit.ensemble.members import Members
from shardfit.ensemble.weights import Blend
from shardfit.features.featurizer import Featurizer
from shardfit.features.sparse import Sparse
from shardfit.metrics import METRICS, Numbers
from shardfit.prepare.relational.building import Builder, stored_tables
from shardfit.prepare.step import Apply, Cleaner, Context
from shardfit.prepare.target import ClassTarget, Target
from shardfit.recipes.recipe import Recipe
from shardfit.storage.place import Place
from shardfit.tables.ingest import in_pieces
from shardfit.tables.values import TEXT

if TYPE_CHECKING:
    from shardfit_cluster import Cluster

STEPS = "_steps"
_PIECE_BYTES = 4 * 2**20  # features take several times their text's size


@dataclass(frozen=True)
class Design:
    """All of a trained pipeline but its arrays. A blend of runs has `members`, and no splits."""

    recipe: Recipe
    target: Target
    splits: tuple[int, ...]
    blend: Blend
    members: dict[str, "Design"] = field(default_factory=dict)

    @property
    def weighted(self) -> list[str]:
        """What has to run: a model without weight needn't, unless another stacks on it."""
        weights = self.blend.weights
        return [name for name, weight in weights.items() if weight] or list(weights)[:1]

    def answers(self, predicted: Numbers) -> dict[str, pa.Array]:
        """The columns that users get: the value or the class chosen, else each probability."""
        name = self.recipe.target
        if isinstance(self.target, ClassTarget) and METRICS[self.recipe.metric].decides:
            threshold = self.blend.threshold
            chosen = (
                predicted.argmax(axis=1) if threshold is None else predicted[:, -1] >= threshold
            )
            return {name: pa.array(self.target.labels, TEXT).take(chosen.astype(int))}
        return dict(zip(self.target.column_names(name), map(pa.array, predicted.T), strict=True))


def model_folder(place: Place, name: str, split: int) -> Place:
    return place / name / f"split-{split}"


def refresh_tables(
    design: Design,
    place: Place,
    data: Place,
    scratch: Place,
    cluster: "Cluster | None",
    counts: Counter[str],
) -> tuple[dict[str, Place], list[str]]:
    """The side tables to use, a member's as `MEMBER/TABLE`, and those that were finished again."""
    plans, size = design.recipe.side_tables(), design.recipe.sizes.partition_bytes
    tables, changed = Builder(plans, place / STEPS, data, scratch, size, cluster, counts).refresh()
    for name in design.weighted if design.members else ():
        member = design.members[name], place / name, data, scratch / name
        own, again = refresh_tables(*member, cluster, counts)
        tables |= {f"{name}/{table}": folder for table, folder in own.items()}
        changed += [table for table in again if table not in changed]
    return tables, changed


class Pipeline:
    """With several splits, it predicts the mean of their blends.

    `data` is the folder of the rows to come, and `tables` replace the run's own side tables.
    """

    def __init__(
        self,
        design: Design,
        place: Place,
        data: Place | None = None,
        tables: Mapping[str, Place] | None = None,
        counts: Counter[str] | None = None,
    ) -> None:
        self.design = design
        recipe = design.recipe
        tables = tables or stored_tables(place / STEPS, recipe.tables)
        counts = Counter() if counts is None else counts
        self.context = Context(place / STEPS, data, counts, recipe.grouping, tables)
        self.clean: Apply = Cleaner(dict(enumerate(recipe.clean)), self.context)
        self.featurize = Featurizer(recipe.used_features, place)
        self._members = self._open_members(place) if design.members else None
        if self._members:
            self.clean = self._members.clean
        names = [] if self._members else recipe.in_order(design.weighted)
        self._splits = [
            {
                name: recipe.models[name].open(model_folder(place, name, split), design.target)
                for name in names
            }
            for split in design.splits
        ]
        self._names = [name for name in names if recipe.models[name].predicts]
        self._stacked_on = recipe.stacked_on

    def predict_cleaned(self, cleaned: pa.Table) -> Numbers:
        """For each row that `clean` gave: the value, or each class's probability."""
        return self.design.target.decode(self.design.blend(self.predict_models(cleaned)))

    def predict_models(self, cleaned: pa.Table) -> dict[str, Numbers]:
        """What each model that runs predicts on the scale that they share, averaged over splits."""
        if self._members:
            return self._members.predict(cleaned)
        pieces = [self._predict(piece) for piece in in_pieces([cleaned], _PIECE_BYTES)]
        none = np.zeros((0, self.design.target.outputs))
        return {name: np.vstack([none, *(each[name] for each in pieces)]) for name in self._names}

    def _open_members(self, place: Place) -> Members:
        context, pipelines = self.context, dict[str, Pipeline]()
        for name in self.design.weighted:
            tables = {
                path.removeprefix(f"{name}/"): folder
                for path, folder in context.tables.items()
                if path.startswith(f"{name}/")
            }
            # Members would each count the same rows' faults.
            counts = None if pipelines else context.counts
            member = self.design.members[name]
            pipelines[name] = Pipeline(member, place / name, context.data, tables, counts)
        return Members(self.design, pipelines)

    def _predict(self, table: pa.Table) -> dict[str, Numbers]:
        target, features = self.design.target, self.featurize(table)
        totals = {name: np.zeros((len(table), target.outputs)) for name in self._names}
        for models in self._splits:
            views = dict(features)
            for name, fitted in models.items():
                outputs = fitted(views)
                if name in totals:
                    totals[name] += target.encode(target.decode(outputs[:, : target.outputs]))
                if name in self._stacked_on:
                    views[name] = Sparse.from_dense(outputs)
        return {name: total / len(self._splits) for name, total in totals.items()}
