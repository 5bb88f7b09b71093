"""What a search for settings found, for a run of a tuned recipe."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from shardfit.metrics import METRICS
from shardfit.recipes.tuning import Trial, Tuned
from shardfit.report.charts import BLUE, GREY, ORANGE, Axis, Chart
from shardfit.report.page import Panel, Section
from shardfit.report.wording import metric_name, score, short


def tuning_section(tuned: Tuned) -> Section:
    by_model = defaultdict(list)
    for trial in tuned.trials:
        if trial.state == "done" and trial.validation is not None:
            by_model[trial.model].append(trial)
    lead = (
        f"Settings were chosen by {len(tuned.trials):,} trials. On {tuned.rows:,} rows "
        f"that no trial saw, {metric_name(tuned.metric)} was {score(tuned.untuned_score)} before "
        f"tuning and {score(tuned.score)} after."
    )
    panels = [p for name, own in by_model.items() for p in _curves(name, own, tuned.metric)]
    return Section("Tuning", panels, lead)


def _curves(model: str, trials: Sequence[Trial], metric: str) -> Iterator[Panel]:
    best = max if METRICS[metric].higher_is_better else min
    note = (
        "The best trial at each value: blue on validation rows, grey on training rows. A wide gap "
        "means overfitting. The orange ring is the value chosen."
    )
    for key in dict.fromkeys(key for trial in trials for key in trial.settings):
        tried = defaultdict(list)
        for trial in (each for each in trials if key in each.settings):
            value = trial.settings[key]
            tried[value if type(value) in (int, float) else str(value)].append(trial)
        if len(tried) < 2:
            continue
        values, axis, places = _laid_out(key, list(tried))
        chosen = [best(tried[value], key=lambda trial: trial.validation or 0) for value in values]
        chart = Chart(axis, Axis(metric_name(metric)))
        for color, part in ((GREY, "training"), (BLUE, "validation")):
            scores = np.array([getattr(trial, part) for trial in chosen], np.float64)
            tips = [
                f"{short(str(v))}: {score(s)} on {part} rows"
                for v, s in zip(values, scores, strict=True)
            ]
            chart.curve(places, scores, tips, color)
        won = [any(trial.won for trial in tried[value]) for value in values]
        ring = {"size": 15, "fill_color": None, "line_color": ORANGE, "line_width": 2}
        chart.add("scatter", ring, x=places[won], y=scores[won])
        yield Panel(f"{short(model)}: {short(key)}", chart, note)


def _laid_out(
    key: str, values: list[float | str]
) -> tuple[Sequence[float | str], Axis, np.ndarray]:
    """The values in order, their axis, and their places on it."""
    numbers = sorted(value for value in values if not isinstance(value, str))
    if len(numbers) < len(values):
        names = [short(str(value), 28) for value in values]
        return values, Axis(short(key), "names", names), np.arange(len(values))
    is_wide = 0 < 20 * numbers[0] < numbers[-1]
    return numbers, Axis(short(key), "ratio" if is_wide else "linear"), np.array(numbers)
