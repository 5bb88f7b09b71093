"""One row as the pipeline sees it. The usual bug is an input that arrived wrong."""

from dataclasses import dataclass
from textwrap import shorten
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from shardfit.ensemble.explanations import distinct_words, explain
from shardfit.ensemble.pipeline import Pipeline
from shardfit.features.hashed import Categories, Words
from shardfit.prepare.step import with_columns
from shardfit.tables.columns import ID
from shardfit.tables.ingest import ROW
from shardfit.tables.values import TEXT, as_text


@dataclass(frozen=True)
class Inspection:
    """Unseen also means too rare in training to have been kept.

    `models` are those that the blend runs, each with its value or its probability of the class
    that the blend finds likeliest.
    """

    cleaned: dict[str, Any]
    unseen_words: list[str]
    unseen_categories: dict[str, str]
    models: dict[str, float]


@dataclass(frozen=True)
class Explanation:
    """`effects` has a line for each word or field of each row. One row is also inspected."""

    effects: pd.DataFrame
    inspection: Inspection | None

    def __str__(self) -> str:
        if (seen := self.inspection) is None:
            return str(self.effects)
        lines = self.effects.to_dict("records")
        of_class = f" for class {lines[0]['class']!r}" if "class" in lines[0] else ""
        parts = {
            f"Prediction: {lines[0]['prediction']:,.5g}{of_class}. What moved it:": [
                f"{line['effect']:+10,.4g}  {line['field']}: "
                + (f"the word {line['word']!r}" if line["word"] else repr(line["value"]))
                for line in lines
            ],
            "Each model:": [f"{value:10,.5g}  {name}" for name, value in seen.models.items()],
            "Cleaned values:": [
                f"{name} = {shorten(repr(v), 200)}" for name, v in seen.cleaned.items()
            ],
            "Unseen or rare words:": [", ".join(seen.unseen_words) or "none"],
            "Unseen or rare categories:": [
                f"{n} = {v!r}" for n, v in seen.unseen_categories.items()
            ]
            or ["none"],
        }
        return "\n".join("\n  ".join([title, *items]) for title, items in parts.items())


def explain_in_full(
    rows: pa.Table,
    partition: int,
    pipeline: Pipeline,
    *,
    top: int,
    id_column: str | None,
    index: pd.Index | None = None,
) -> Explanation:
    """Rows go by their labels in `index`, as their predictions do, or else by their positions."""
    names = {ROW: "row"} | ({ID: id_column} if id_column else {})
    effects, cleaned = explain(rows, pipeline, top).rename_columns(names), pipeline.clean(rows)
    # The members of a blend of runs each clean a row in their own way.
    is_single = len(cleaned) == 1 and not pipeline.design.members
    frame = effects.to_pandas()
    if index is not None:
        frame["row"] = index.to_flat_index().take(frame["row"].to_numpy())
    return Explanation(frame, _inspect(cleaned, pipeline) if is_single else None)


def _inspect(cleaned: pa.Table, pipeline: Pipeline) -> Inspection:
    recipe, target = pipeline.design.recipe, pipeline.design.target
    likeliest = pipeline.predict_cleaned(cleaned)[0].argmax()
    models = {
        name: float(target.decode(outputs)[0, likeliest])
        for name, outputs in pipeline.predict_models(cleaned).items()
    }
    values = cleaned.select(recipe.feature_columns).to_pylist()[0]
    return Inspection(
        values, _unseen_words(cleaned, pipeline), _unseen_categories(cleaned, pipeline), models
    )


def _unseen_words(cleaned: pa.Table, pipeline: Pipeline) -> list[str]:
    """Each word is tried as a row of its own, in the views that know single whole words."""
    plain = {
        name: feature.columns
        for name, feature in pipeline.design.recipe.used_features.items()
        if isinstance(feature, Words)
        and feature.ngrams[0] == 1
        and not (feature.within or feature.letters)
    }
    columns = dict.fromkeys(column for each in plain.values() for column in each)
    words = distinct_words(" ".join(as_text(cleaned[column])[0].as_py() for column in columns))
    if not words:
        return []
    alone = dict.fromkeys(columns, pa.array(words, TEXT))
    views = pipeline.featurize(with_columns(cleaned.take([0] * len(words)), alone))
    known = np.any([np.diff(views[name].starts) for name in plain], axis=0)
    return [word for word, is_known in zip(words, known, strict=True) if not is_known]


def _unseen_categories(cleaned: pa.Table, pipeline: Pipeline) -> dict[str, str]:
    views, unseen = pipeline.featurize(cleaned), {}
    for name, feature in pipeline.design.recipe.used_features.items():
        if isinstance(feature, Categories):
            pooled = views[name].columns >= views[name].width - len(feature.columns)
            for cross, is_pooled in zip(feature.columns, pooled, strict=True):
                if is_pooled:
                    values = (as_text(cleaned[column])[0].as_py() for column in cross)
                    unseen[" × ".join(cross)] = " × ".join(values)
    return unseen
