"""The terms and features that raise and lower predictions most."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shardfit.ensemble.pipeline import Design
from shardfit.features.feature import Feature
from shardfit.features.featurizer import STATE_FILE
from shardfit.features.hashed import Hashed, TfIdf
from shardfit.features.sparse import Sparse, side_by_side
from shardfit.features.stage import stored_blocks
from shardfit.metrics import Numbers
from shardfit.models.linear import read_linear
from shardfit.models.stage import fitted_folder
from shardfit.prepare.target import ClassTarget
from shardfit.report.naming import Sighting, name_columns
from shardfit.report.page import Cell, Panel, Section, bars, by_column
from shardfit.report.sample import joined, sample
from shardfit.report.wording import number, short, value_name
from shardfit.storage.place import Place, unnest
from shardfit.training.trainer import Fit

_ROWS = 10_000
_FEWEST_ROWS = 5
_SHOWN = 12
_TRIED = 2 * _SHOWN  # several features may hold the same term
_WORDS, _CATEGORIES, _NUMBERS = "Words", "Categories and items", "Numbers"
_MORE = {"raise": "higher predictions", "lower": "lower predictions"}
_NOTES = {
    _WORDS: "The change in a typical row that has the term, by the feature where it counts most.",
    _CATEGORIES: "The change in a row that has the value.",
    _NUMBERS: "The change when the number is higher by one standard deviation.",
}


class Effect(NamedTuple):
    size: float
    feature: str
    output: int
    rows: int
    sighting: Sighting


@dataclass(frozen=True)
class Effects:
    """By a linear model's weights if there is one to read, else by association with the blend."""

    design: Design
    fit: Fit
    predictions: Place

    def section(self) -> Section:
        recipe, target = self.design.recipe, self.design.target
        parts = list(sample(self.predictions, target, self.fit.prepared, _ROWS))
        blocks = {
            b.number: b for b in stored_blocks(self.fit.prepared.facts, self.fit.featurized.place)
        }
        loaded = [(blocks[part.block].load().views, len(part.held.rows)) for part in parts]
        outputs = target.encode(joined([part.held for part in parts]).predicted)
        found: dict[str, list[Effect]] = defaultdict(list)
        for name, weights in self._weights().items():
            view = _stacked([(views[name], rows) for views, rows in loaded])
            if self._linear and name in recipe.models[self._linear].binary:
                view = view.binary()
            group = _group(recipe.features[name])
            found[group] += _strongest(name, view, weights, outputs, group == _NUMBERS)
        table = pa.concat_tables(part.cleaned for part in parts)
        panels = [p for group in _NOTES for p in self._panels(group, found[group], table)]
        return Section("What moves predictions", panels, self._lead(len(table)))

    @cached_property
    def _linear(self) -> str | None:
        """Of the linear models whose weights can be read as they are, the blend's favourite."""
        recipe, weights = self.design.recipe, self.design.blend.weights
        readable = [
            name
            for name, model in recipe.models.items()
            if model.is_linear and not (model.selection or model.root)
            if model.inputs.keys() <= recipe.features.keys()
        ]
        return max(readable, key=lambda name: weights.get(name, -1), default=None)

    def _weights(self) -> dict[str, np.ndarray | None]:
        if not self._linear:
            return dict.fromkeys(self.design.recipe.used_features)
        split = self.fit.prepared.facts.splits[0]
        stored = read_linear(fitted_folder(self.fit.models[self._linear].place, split))
        names = list(self.design.recipe.models[self._linear].inputs)
        ends = list(accumulate(self.fit.featurized.facts.widths[name] for name in names))
        return dict(zip(names, np.split(stored["weights"], ends[:-1]), strict=True))

    def _panels(self, group: str, effects: list[Effect], table: pa.Table) -> Iterator[Panel]:
        ranked = sorted(effects, key=lambda effect: -abs(effect.size))
        sides = {
            "raise": [each for each in ranked if each.size > 0][:_TRIED],
            "lower": [each for each in ranked if each.size < 0][:_TRIED],
        }
        names = self._names([each for side in sides.values() for each in side], table)
        target = self.design.target
        for verb, side in sides.items():
            by_name: dict[str, Effect] = {}
            for each in side:
                if (name := names[each.feature].get(each.sighting.column)) is not None:
                    by_name.setdefault(name, each)
            side = list(by_name.values())[:_SHOWN]
            columns: dict[str, Sequence[Cell]] = {
                "name": list(by_name)[:_SHOWN],
                "feature": [short(each.feature) for each in side],
            }
            if isinstance(target, ClassTarget):
                columns["class"] = [value_name(target.labels[each.output]) for each in side]
            sizes, labels = [each.size for each in side], len(columns)
            columns["rows"] = [f"{each.rows:,}" for each in side]
            columns["effect"] = bars(sizes, map(self._spell, sizes))
            if side:
                title = (
                    f"{group} that {verb} predictions"
                    if self._linear
                    else f"{group} that go with {_MORE[verb]}"
                )
                yield Panel(title, by_column(columns, labels), _NOTES[group])

    def _names(self, effects: list[Effect], table: pa.Table) -> dict[str, dict[int, str]]:
        states = unnest((self.fit.featurized.place / STATE_FILE).read_arrays())
        sightings = defaultdict(list)
        for effect in effects:
            sightings[effect.feature].append(effect.sighting)
        features = self.design.recipe.features
        return {n: name_columns(features[n], states[n], table, s) for n, s in sightings.items()}

    def _spell(self, size: float) -> str:
        target = self.design.target
        if isinstance(target, ClassTarget):
            return f"{size:+.2f}" if self._linear else f"{100 * size:+.1f} points"
        change = size * target.moments.scale
        if target.transform == "log1p":
            return f"{np.expm1(change):+.1%}"
        return "+" * (change > 0) + number(change)

    def _lead(self, rows: int) -> str:
        target, name = self.design.target, short(self.design.recipe.target)
        if isinstance(target, ClassTarget):
            unit = f"the class's {'log odds' if self._linear else 'probability'}"
        else:
            units = {
                "log1p": f"{name} (strictly, in 1 + {name})",
                "sqrt": f"the square root of {name}",
            }
            unit = units.get(target.transform, name)
        if self._linear:
            share = self.design.blend.weights.get(self._linear, 0)
            source = (
                f"These come from the weights of the linear model {self._linear}, with all else "
                f"held equal. Its weight in the blend is {share:.2f}; other models may use the "
                "data differently."
            )
        else:
            source = (
                "This run has no linear model whose weights can be read, so these only compare "
                "the blend's predictions across rows. A cause may lie elsewhere."
            )
        return (
            f"{source} Effects are changes in {unit}. Only what occurs in at least "
            f"{_fewest(rows, bool(self._linear))} of {rows:,} held-out rows is ranked."
        )


def _fewest(rows: int, by_weights: bool) -> int:
    """A mean of a few rows is mostly luck, while a weight is learned from all of training."""
    return _FEWEST_ROWS if by_weights else max(_FEWEST_ROWS, rows // 200)


def _group(feature: Feature) -> str:
    if isinstance(feature, TfIdf):
        return _WORDS
    return _CATEGORIES if isinstance(feature, Hashed) else _NUMBERS


def _stacked(pieces: list[tuple[Sparse, int]]) -> Sparse:
    """The first rows of each view, one below the other."""
    lengths = np.concatenate([np.diff(view.starts[: rows + 1]) for view, rows in pieces])
    columns = np.concatenate([view.columns[: view.starts[rows]] for view, rows in pieces])
    values = np.concatenate([view.values[: view.starts[rows]] for view, rows in pieces])
    return Sparse(np.append(0, lengths.cumsum()), columns, values, pieces[0][0].width)


def _strongest(
    name: str, view: Sparse, weights: np.ndarray | None, outputs: Numbers, is_number: bool
) -> Iterator[Effect]:
    """The columns of a view that have the highest and the lowest effects."""
    counts = np.bincount(view.columns, minlength=view.width)
    common = np.flatnonzero(counts >= _fewest(view.rows, weights is not None))
    rows = counts[common, None]
    means = np.bincount(view.columns, view.values, view.width)[common, None] / rows
    steps = means
    if is_number:
        squares = np.bincount(view.columns, view.values.astype("f8") ** 2, view.width)
        steps = np.sqrt(np.maximum(squares[common, None] / rows - means**2, 0))
        steps *= steps > 1e-6 * np.abs(means)
    if weights is not None:
        sizes = weights[common] * steps
        if sizes.shape[1] > 1:  # only the differences between classes matter
            sizes = (sizes - sizes.mean(axis=1, keepdims=True)) / (1 - 1 / sizes.shape[1])
    else:
        centred = outputs - outputs.mean(axis=0)
        sizes = side_by_side([view.binary()])[:, common].T @ centred / rows
        if is_number:
            covariances = side_by_side([view])[:, common].T @ centred / rows - means * sizes
            sizes = covariances / np.where(steps > 0, steps, np.inf)
    first = int(sizes.shape[1] == 2)  # of two classes, one tells all
    for sign in (1, -1):
        signed = sign * sizes[:, first:]
        largest = signed.max(axis=1)
        for at in np.argsort(-largest)[:_TRIED]:
            if largest[at] > 0:
                entry = int(np.argmax(view.columns == common[at]))
                row = int(np.searchsorted(view.starts, entry, "right")) - 1
                sighting = Sighting(int(common[at]), row, entry - int(view.starts[row]))
                output = first + int(signed[at].argmax())
                yield Effect(float(sign * largest[at]), name, output, int(rows[at, 0]), sighting)
