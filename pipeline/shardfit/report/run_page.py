"""A run's `report.html`."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from operator import call

import numpy as np
import pyarrow as pa

from shardfit.ensemble.pipeline import Design
from shardfit.metrics import probability_of_truth
from shardfit.prepare.stage import Prepared
from shardfit.prepare.target import ClassTarget
from shardfit.report import scores
from shardfit.report.effects import Effects
from shardfit.report.mistakes import Mistakes
from shardfit.report.page import Panel, Section, Table, bars, by_column, render
from shardfit.report.sample import joined, sample
from shardfit.report.tuning_curves import tuning_section
from shardfit.report.wording import metric_name, score, short
from shardfit.run_folder import PREDICTIONS, RECIPE, REPORT, Manifest, Results
from shardfit.storage.cache import Stored
from shardfit.storage.place import Place
from shardfit.training.trainer import Stages, Trainer

_ROWS = 50_000
_ROWS_CORRELATED = 10_000


def write_report(
    run: Place, manifest: Manifest, trainer: Trainer | None = None, stages: Stages | None = None
) -> None:
    """Write the report of a run whose held-out predictions are in its folder.

    Without stages, as for a blend of runs, it has no cleaned rows and no effects.
    """
    design, results, predictions = manifest.design, manifest.results, run / PREDICTIONS
    prepared = stages.validated.prepared if stages else None
    if prepared:  # A refit may have met more classes than the held-out predictions have.
        design = replace(design, target=prepared.facts.target)
    tasks: list[Callable[[], Section]] = [
        partial(_training, design, results, predictions),
        partial(_mistakes, design, predictions, prepared, results.rows["held_out"]),
    ]
    if stages:
        tasks.append(Effects(design, stages.validated, predictions).section)
    training, *by_row = trainer.cluster.map("report", call, tasks) if trainer else map(call, tasks)
    sections = [
        Section("Models", [scores.score_table(results)]),
        *([scores.class_section(results.classes)] if results.classes else []),
        *by_row,
        training,
        *([tuning_section(tuned)] if (tuned := design.recipe.tuned) else []),
        Section(
            "The run",
            [*_costs(results, trainer.progress.memory if trainer else {}), *_origins(manifest)],
        ),
    ]
    target, metric = short(design.recipe.target), metric_name(results.metric)
    lead = (
        f"Models were trained to predict {target}, and their predictions blended into one. Every "
        f"score here is on rows held out from training ({results.validation}), so it estimates how "
        "the blend does on new data of the same kind."
    )
    headlines = [
        (f"{metric} of the blend", score(results.score)),
        (f"{metric} of the baseline", score(results.baseline)),
        ("Rows used", f"{results.rows['used']:,}"),
        ("Rows scored", f"{results.rows['held_out']:,}"),
    ]
    (run / REPORT).write_bytes(render(f"Run report: {target}", lead, headlines, sections))


def _mistakes(
    design: Design, predictions: Place, prepared: Stored[Prepared] | None, rows: int
) -> Section:
    parts = list(sample(predictions, design.target, prepared, _ROWS))
    held = joined([part.held for part in parts])
    cleaned = pa.concat_tables(part.cleaned for part in parts) if prepared else None
    shown = len(held.rows)
    which = f"all {shown:,}" if shown >= rows else f"a random {shown:,} of the {rows:,}"
    panels = list(Mistakes(design.recipe, held, cleaned).panels())
    return Section("Errors", panels, f"The blend's predictions for {which} held-out rows.")


def _training(design: Design, results: Results, predictions: Place) -> Section:
    target, stored = design.target, {folder.name for folder in predictions.children()}
    names, predicted = [name for name in results.models if name in stored], {}
    parts = list(sample(predictions, target, None, _ROWS_CORRELATED)) if len(names) > 1 else []
    classifies = isinstance(target, ClassTarget)
    for name in names if parts else ():
        held = joined([part.of_model(name) for part in parts])
        predicted[name] = (
            probability_of_truth(held.truth, held.predicted)
            if classifies
            else target.encode(np.ravel(held.predicted))
        )
    of = "probabilities for the true class" if classifies else "predictions"
    return Section("Training", [*scores.correlations(predicted, of), *scores.loss_curves(results)])


def _costs(results: Results, memory: Mapping[str, int]) -> Iterator[Panel]:
    names = [*results.reused, *(name for name in results.seconds if name not in results.reused)]
    seconds = [results.seconds.get(name, 0) for name in names]
    times = ["reused" if n in results.reused else f"{results.seconds[n]:.1f} s" for n in names]
    sizes = [memory.get(name, 0) for name in names]
    table = by_column(
        {
            "stage": [short(name) for name in names],
            "time": bars(seconds, times),
            "memory": bars(sizes, (f"{size / 1e6:,.0f} MB" if size else "–" for size in sizes)),
        }
    )
    note = (
        "Memory is the most that any one worker held, read about twice a second, so a brief peak "
        "can be missed. A dash means no reading. Reused stages came from the cache."
    )
    if names:
        yield Panel("Time and memory by stage", table, note)


def _origins(manifest: Manifest) -> Iterator[Panel]:
    results = manifest.results
    facts = {
        "data": short(manifest.data, 300),
        "its fingerprint": manifest.data_fingerprint,
        "rows": ", ".join(f"{n:,} {what.replace('_', ' ')}" for what, n in results.rows.items()),
        "validation": results.validation,
        "preset": manifest.preset,
        "seed": str(manifest.design.recipe.seed),
        "finished": manifest.created,
        "versions": ", ".join(f"{name} {version}" for name, version in manifest.versions.items()),
    }
    rows = [*facts.items(), *(("note", short(note, 400)) for note in results.notes)]
    note = f"Every setting is in {RECIPE}, beside this page."
    yield Panel("What made it", Table([], rows, labels=2), note)
