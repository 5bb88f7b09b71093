"""Where the blend is right and wrong, from a sample of its held-out predictions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from shardfit.features.hashed import Categories
from shardfit.metrics import METRICS, Numbers, probability_of_truth
from shardfit.models.held_out import HeldOut
from shardfit.prepare.target import ClassTarget, NumberTarget
from shardfit.recipes.recipe import Recipe
from shardfit.report import charts
from shardfit.report.charts import Axis, Chart
from shardfit.report.page import Cell, Panel, Table, bars, by_column
from shardfit.report.wording import metric_name, number, percent, score, short, value_name
from shardfit.tables.values import as_array, as_category, as_text

_SIDES = "actual", "predicted"
_POINTS = 2_000
_WORST = 12
_MOST_FIELDS = 100
_COLUMNS_TRIED = 24
_COLUMNS_SHOWN = 4
_VALUES_SHOWN = 10
_FEWEST_ROWS = 10
_CALIBRATION_BINS = 10


@dataclass(frozen=True)
class Mistakes:
    """`cleaned` holds the same rows as `held`, as the features read them."""

    recipe: Recipe
    held: HeldOut
    cleaned: pa.Table | None

    def panels(self) -> Iterator[Panel]:
        if isinstance(self.held.target, NumberTarget):
            yield self._against_actual(self.held.target)
            yield self._by_band()
        else:
            yield self._calibration(self.held.target)
        yield from self._by_category()
        yield self._worst()

    @cached_property
    def _truth(self) -> Numbers:
        return self.held.truth

    @cached_property
    def _misses(self) -> Numbers:
        """How far off each row is, on the scale that the models learn on."""
        target, predicted = self.held.target, self.held.predicted
        if isinstance(target, ClassTarget):
            return -np.log(probability_of_truth(self._truth, predicted))
        return np.abs(target.encode(predicted[:, 0]) - target.encode(self._truth))

    @property
    def _metric(self) -> str:
        return self.recipe.metric if self.recipe.task == "regression" else "log_loss"

    def _against_actual(self, target: NumberTarget) -> Panel:
        name, is_logged = short(self.recipe.target), target.transform == "log1p"
        x, y = (Axis(f"{side} {name}", "log" if is_logged else "linear") for side in _SIDES)
        chart = Chart(x, y, height=340)
        stride = -(-len(self._truth) // _POINTS)
        actual, predicted = self._truth[::stride], self.held.predicted[::stride, 0]
        dots = {"size": 4, "fill_color": charts.BLUE, "fill_alpha": 0.3, "line_color": None}
        chart.add("scatter", dots, x=actual, y=predicted).diagonal(actual.min(), actual.max())
        note = f"Each dot is one of {len(actual):,} rows. A perfect prediction lies on the dashed "
        return Panel("Predicted against actual", chart, note + "line; one above it is too high.")

    def _by_band(self) -> Panel:
        truth, name = self._truth, short(self.recipe.target)
        groups = charts.bands(truth, _VALUES_SHOWN)
        ends = [dict.fromkeys(map(number, [truth[g].min(), truth[g].max()])) for g in groups]
        note = (
            f"Rows are grouped by their actual {name}; a longer bar is a larger error. Any model "
            "that is unsure predicts too high for the lowest band and too low for the highest."
        )
        table = self._by_group("band", [" to ".join(each) for each in ends], groups)
        return Panel(f"Error by band of {name}", table, note)

    def _by_category(self) -> list[Panel]:
        """For the columns whose commonest values differ most in their error."""
        if self.cleaned is None:
            return []
        views = [each for each in self.recipe.features.values() if isinstance(each, Categories)]
        found = []
        for name in list(dict.fromkeys(n for view in views for n in view.reads))[:_COLUMNS_TRIED]:
            encoded = as_array(self.cleaned[name]).dictionary_encode(null_encoding="encode")
            merged = as_category(encoded.dictionary).dictionary_encode()
            codes = np.asarray(merged.indices)[np.asarray(encoded.indices)]
            rows = np.bincount(codes)
            common = np.argsort(-rows, kind="stable")[:_VALUES_SHOWN]
            common = common[rows[common] >= _FEWEST_ROWS]
            gaps = np.bincount(codes, self._misses - self._misses.mean())[common]
            if len(common) > 1:
                values = merged.dictionary.take(common).to_pylist()
                found.append(((gaps**2 / rows[common]).sum(), name, values, codes, common))
        found.sort(key=lambda each: -each[0])
        note = "The commonest values of a column across which the error varies. Longer is worse."
        return [
            Panel(
                f"Error by {short(name)}",
                self._by_group("value", values, [np.flatnonzero(codes == at) for at in common]),
                note,
            )
            for _, name, values, codes, common in found[:_COLUMNS_SHOWN]
        ]

    def _by_group(self, heading: str, names: list[str], groups: list[np.ndarray]) -> Table:
        truth, predicted, weights = self._truth, self.held.predicted, self.held.weights
        metric = METRICS[self._metric]
        scores = [
            metric.score(metric.totals(truth[g], predicted[g], weights[g]))
            if weights[g].any()
            else np.nan
            for g in groups
        ]
        columns: dict[str, Sequence[Cell]] = {
            heading: [value_name(name) for name in names],
            "rows": [f"{len(g):,}" for g in groups],
        }
        if metric.task == "regression":
            columns["median actual"] = [number(np.median(truth[g])) for g in groups]
            columns["predicted"] = [number(np.median(predicted[g])) for g in groups]
        else:
            right = predicted.argmax(axis=1) == truth
            columns["likeliest is right"] = [percent(right[g].mean()) for g in groups]
        return by_column(columns | {metric_name(self._metric): bars(scores, map(score, scores))})

    def _calibration(self, target: ClassTarget) -> Panel:
        predicted, labels = self.held.predicted, target.labels
        if len(labels) == 2:
            said, happened = predicted[:, 1], self._truth == 1
            subject = f"class {value_name(labels[1])}"
        else:
            said, happened = predicted.max(axis=1), predicted.argmax(axis=1) == self._truth
            subject = "the likeliest class"
        groups = charts.bands(said, _CALIBRATION_BINS)
        x, y = ([float(100 * each[g].mean()) for g in groups] for each in (said, happened))
        tips = [
            f"said {a:.1f}%, right in {b:.1f}% of {len(g):,} rows"
            for a, b, g in zip(x, y, groups, strict=True)
        ]
        chart = Chart(Axis("probability given, %"), Axis("how often it was so, %"), height=320)
        note = (
            f"Rows are grouped by the probability given to {subject}. On the dashed line, "
            "probabilities mean what they say; below it, they are too high."
        )
        return Panel("Calibration", chart.diagonal(0, 100).curve(x, y, tips), note)

    def _worst(self) -> Panel:
        held, target = self.held, self.held.target
        worst = np.argsort(-self._misses)[:_WORST]
        rows, predicted, truth = held.rows.take(worst), held.predicted[worst], self._truth[worst]
        columns: dict[str, Sequence[Cell]] = {
            "row": [f"{n + 1:,}" for n in rows["row"].to_pylist()]
        }
        if "id" in rows.column_names and all(as_text(rows["id"]).to_pylist()):
            columns = {"id": [short(each) for each in as_text(rows["id"]).to_pylist()]}
        if self.cleaned is not None:
            columns["what the models were given"] = self._fields(self.cleaned.take(worst))
        labels = len(columns)
        if isinstance(target, ClassTarget):
            names = [short(label, 24) for label in target.labels]
            columns["actual"] = [short(each, 24) for each in rows["target"].to_pylist()]
            columns["its probability"] = list(map(percent, probability_of_truth(truth, predicted)))
            columns["likeliest"] = [names[at] for at in predicted.argmax(axis=1)]
        else:
            columns["actual"] = list(map(number, truth))
            columns["predicted"] = list(map(number, predicted[:, 0]))
        note = (
            "The largest misses, worst first. Look for wrong labels, and for what the data lacks."
        )
        return Panel("The worst predictions", by_column(columns, labels), note, wide=True)

    def _fields(self, rows: pa.Table) -> list[dict[str, str]]:
        # Text tells a reader more about a row than its numbers do.
        names = sorted(
            self.recipe.feature_columns, key=lambda name: pa.types.is_floating(rows[name].type)
        )
        cells = {
            short(name): [_spell(cell) for cell in rows[name].to_pylist()]
            for name in names[:_MOST_FIELDS]
        }
        return [{n: each[at] for n, each in cells.items() if each[at]} for at in range(len(rows))]


def _spell(cell: object) -> str:
    if isinstance(cell, float):
        return "" if np.isnan(cell) else f"{cell:.6g}"
    if isinstance(cell, list):
        cell = ", ".join(str(entry["item"]) for entry in cell[:_MOST_FIELDS])
    return "" if cell is None else short(str(cell), 160)
