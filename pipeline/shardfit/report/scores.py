"""How the models did, and how they were weighed: the parts of a report that need no rows."""

from collections.abc import Iterator, Mapping

import numpy as np

from shardfit.metrics import METRICS, Numbers
from shardfit.report import charts
from shardfit.report.page import Bar, Cell, Panel, Section, Table, bars, by_column
from shardfit.report.wording import metric_name, percent, score, short, value_name
from shardfit.run_folder import ClassResults, Results

_CLASSES_DRAWN = 40
_MEANINGS = {
    "rmsle": "RMSLE is the typical error in log(1 + value): 0.1 is about 10% off.",
    "rmse": "RMSE is the typical error in the target's units, with large errors counting more.",
    "mae": "MAE is the mean error in the target's units.",
    "log_loss": "Log loss grows as the true class is given less probability.",
    "accuracy": "Accuracy is the share of rows given the right class.",
    "f1": "F1 balances finding the positive rows against flagging only those.",
}


def score_table(results: Results) -> Panel:
    scores = [results.baseline, results.score, *(m.score or 0 for m in results.models.values())]
    baseline, blend, *own = bars(scores, map(score, scores))
    naive = "always the classes' shares" if results.classes else "always the training mean"
    rows: list[list[Cell]] = [["baseline", naive, baseline, "", ""]]
    for (name, model), bar in zip(results.models.items(), own, strict=True):
        kind = model.kind.replace("_", " ") + " (feeds other models)" * (model.score is None)
        weight = "" if model.weight is None else Bar(f"{model.weight:.2f}", min(1, model.weight))
        time = "reused" if f"fit {name}" in results.reused else f"{model.seconds:.1f} s"
        rows.append([short(name), kind, "" if model.score is None else bar, weight, time])
    rows.append(["blend", "the weighted models together", blend, "", ""])
    better = "Higher" if METRICS[results.metric].higher_is_better else "Lower"
    note = (
        f"{_MEANINGS.get(results.metric, '')} {better} is better. The baseline ignores the data, "
        "so any useful model beats it. A model with a weight of 0 added nothing to the others."
    )
    headings = ["model", "kind", metric_name(results.metric), "weight in the blend", "time"]
    return Panel("Scores and weights", Table(headings, rows, labels=2), note, wide=True)


def correlations(predicted: Mapping[str, Numbers], of: str) -> Iterator[Panel]:
    varying = {name: values for name, values in predicted.items() if np.ptp(values) > 0}
    if len(varying) < 2:
        return
    matrix = np.corrcoef(list(varying.values()))
    palest = min(matrix.min(), 0.9)
    shades = (matrix - palest) / (1 - palest)
    texts = [[f"{value:.3f}" for value in row] for row in matrix]
    note = (
        f"The correlation between the models' {of}; darker is more alike. A blend gains most from "
        "good models that differ."
    )
    chart = charts.heatmap([short(name) for name in varying], 0.1 + 0.7 * shades, texts)
    yield Panel("How alike the models are", chart, note)


def loss_curves(results: Results) -> Iterator[Panel]:
    note = (
        "The model's own loss as it trained, by pass or round. If it is still falling at the "
        "right, longer training may help. Scales differ between models."
    )
    for name, model in results.models.items():
        if len(model.curve) > 1:
            yield Panel(f"Loss of {short(name)}", charts.line(model.curve, "step", "loss"), note)


def class_section(classes: ClassResults) -> Section:
    labels, confusion = [value_name(each) for each in classes.labels], np.array(classes.confusion)
    rows, losses = confusion.sum(axis=1), np.array(classes.losses)
    costs = rows * losses / ((rows * losses).sum() or 1)
    order = [at for at in np.argsort(-costs, kind="stable") if rows[at]]
    table = by_column(
        {
            "class": [labels[at] for at in order],
            "rows": [f"{rows[at]:,}" for at in order],
            "found": [percent(confusion[at, at] / rows[at]) for at in order],
            "log loss": [score(losses[at]) for at in order],
            "share of loss": bars(costs[order].tolist(), map(percent, costs[order])),
        }
    )
    note = "Costliest first. “Found” is the share of a class's rows in which it was the likeliest."
    return Section("Classes", [_confusion(labels, confusion), Panel("Loss by class", table, note)])


def _confusion(labels: list[str], confusion: np.ndarray) -> Panel:
    note = (
        "Each row is an actual class, shaded by the share of it for which each class was the "
        "likeliest. The diagonal is right; any other dark cell is a common mix-up."
    )
    if len(labels) > _CLASSES_DRAWN:
        drawn = np.sort(np.argsort(-confusion.sum(axis=1), kind="stable")[: _CLASSES_DRAWN - 1])
        places = np.full(len(labels), len(drawn))
        places[drawn] = range(len(drawn))
        pooled = np.zeros((_CLASSES_DRAWN, _CLASSES_DRAWN), int)
        np.add.at(pooled, (places[:, None], places), confusion)
        note += f" The {len(labels) - len(drawn)} rarest classes share the last row and column."
        labels, confusion = [*(labels[at] for at in drawn), "(all others)"], pooled
    shades = confusion / confusion.sum(axis=1, keepdims=True).clip(1)
    texts = [[f"{count:,}" for count in row] for row in confusion]
    chart = charts.heatmap(labels, shades, texts, "likeliest class", "actual class")
    return Panel("Confusion matrix", chart, note)
