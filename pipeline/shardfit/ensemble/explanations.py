"""Why a row got its prediction: leave each field or word out, and predict again."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardfit.ensemble.pipeline import Pipeline
from shardfit.features.hashed import Categories, Words
from shardfit.metrics import Numbers
from shardfit.prepare.step import with_columns
from shardfit.prepare.target import ClassTarget
from shardfit.recipes.recipe import Recipe
from shardfit.tables.columns import ID
from shardfit.tables.ingest import ROW
from shardfit.tables.values import TEXT

_WORD = re.compile(r"\w[\w'’]*")
_MOST_WORDS = 200  # of each field
_VALUE_SHOWN = 80
_ROWS_AT_ONCE = 2_000
_BYTES_AT_ONCE = 2**21
_VARIANTS_PER_ROW = 10  # predicted together, so that memory follows that of the rows


@dataclass(frozen=True)
class _Omission:
    """Some rows with one thing left out of a field: a word each, or all of the field."""

    field: str
    rows: np.ndarray
    cells: pa.Array
    words: list[str] | None = None


def explain(table: pa.Table, pipeline: Pipeline, top: int) -> pa.Table:
    """For each prediction, the `top` omissions that change it most, largest first.

    An effect is the prediction less what it would have been, in the target's units or as the
    probability of the likeliest class. Effects overlap, so they don't add up to anything.
    """
    size = len(table) + 1 if pipeline.design.recipe.key else _rows_at_once(table)
    starts = range(0, max(len(table), 1), size)
    return pa.concat_tables(_explain(table.slice(start, size), pipeline, top) for start in starts)


def for_a_file(effects: pa.Table) -> pa.Table:
    """With rows counted from 1, as in messages and the other files that people read."""
    return with_columns(effects, {ROW: pc.add(effects[ROW], 1)}).rename_columns({ROW: "row"})


def _rows_at_once(table: pa.Table) -> int:
    return min(_ROWS_AT_ONCE, _BYTES_AT_ONCE * len(table) // max(1, table.nbytes) + 1)


def _explain(table: pa.Table, pipeline: Pipeline, top: int) -> pa.Table:
    cleaned = pipeline.clean(table)
    counts, columns_read = pipeline.context.counts.copy(), pipeline.design.recipe.columns("predict")
    predicted = pipeline.predict_cleaned(cleaned)
    likeliest = predicted.argmax(axis=1)
    whole = predicted[np.arange(len(predicted)), likeliest]
    # A rolled-up row goes by the number of its first line.
    position = np.full(len(table), -1)
    position[np.searchsorted(table[ROW], cleaned[ROW])] = np.arange(len(cleaned))

    found, shown = [], cache(lambda field: _shown(columns_read.spell(table, field)))
    for omission, without in _predict_without(table, pipeline):
        at = position[omission.rows]
        at = at[at >= 0]
        words = omission.words or [""] * len(at)
        values = shown(omission.field).take(omission.rows[position[omission.rows] >= 0])
        effects = whole[at] - without[np.arange(len(at)), likeliest[at]]
        found.append(_effects(at, omission.field, words, values, effects))
    # Each variant was cleaned too, and its faults are not the table's.
    pipeline.context.counts.subtract(pipeline.context.counts - counts)
    effects_table = (
        _largest(pa.concat_tables(found), top) if found else _effects([], "", [], [], [])
    )

    at = np.asarray(effects_table["at"])
    columns = {ROW: cleaned[ROW].take(at)} | {
        n: cleaned[n].take(at) for n in {ID} & {*cleaned.column_names}
    }
    if isinstance(target := pipeline.design.target, ClassTarget):
        columns["class"] = pa.array(target.labels, TEXT).take(likeliest[at])
    columns["prediction"] = pa.array(whole[at])
    return with_columns(
        pa.table(columns), {n: effects_table[n] for n in effects_table.column_names[1:]}
    )


def wordy_fields(recipe: Recipe) -> list[str]:
    """The input columns whose words reach a text feature, and that aren't categories too."""
    wordy = {name for member in (recipe.blend_of or {}).values() for name in wordy_fields(member)}
    categories: set[str] = set()
    for feature in recipe.used_features.values():
        if isinstance(feature, Categories):
            categories |= {*feature.reads}
        elif isinstance(feature, Words):
            wordy |= {*feature.columns}
        elif "text" in feature.reads.values():
            wordy |= {*feature.reads}
    for step in reversed(recipe.clean):
        if made := wordy & {*step.makes}:
            wordy |= made if made <= {*step.reads} else {*step.reads}
    return [name for name in recipe.columns("predict").text if name in wordy - categories]


def _predict_without(table: pa.Table, pipeline: Pipeline) -> Iterator[tuple[_Omission, Numbers]]:
    recipe = pipeline.design.recipe

    def predict(rows: pa.Table) -> Numbers:
        return pipeline.predict_cleaned(pipeline.clean(rows))

    if recipe.key:
        # Rows of a group bear on each other, so every variant is a whole copy of the table.
        for omission in _omissions(table, recipe):
            cells = pa.concat_arrays([omission.cells, table[omission.field].combine_chunks()])
            source = np.arange(len(table)) + len(omission.rows)
            source[omission.rows] = np.arange(len(omission.rows))
            without = predict(with_columns(table, {omission.field: cells.take(source)}))
            yield omission, without if recipe.rolls_up else without[omission.rows]
        return
    for omissions in _in_batches(_omissions(table, recipe), _rows_at_once(table)):
        variants = [with_columns(table.take(o.rows), {o.field: o.cells}) for o in omissions]
        ends = np.cumsum([len(omission.rows) for omission in omissions])
        without = predict(pa.concat_tables(variants).combine_chunks())
        yield from zip(omissions, np.split(without, ends[:-1]), strict=True)


def _omissions(table: pa.Table, recipe: Recipe) -> Iterator[_Omission]:
    everyone = np.arange(len(table))
    for field in recipe.columns("predict").required:
        if field != recipe.key and len(table):
            blank = pa.scalar("", TEXT) if table[field].type == TEXT else pa.scalar(np.nan)
            yield _Omission(field, everyone, pa.repeat(blank, len(table)))
    for field in [] if recipe.rolls_up else wordy_fields(recipe):
        variants = dict(enumerate(map(_without_each_word, table[field].to_pylist())))
        # The next word of each row that has one more.
        while left := {row: each for row in variants if (each := next(variants[row], None))}:
            words, cells = zip(*left.values(), strict=True)
            yield _Omission(field, np.array(list(left)), pa.array(cells, TEXT), list(words))
            variants = {row: variants[row] for row in left}


def distinct_words(text: str) -> list[str]:
    return list({word.casefold(): word for word in _WORD.findall(text)}.values())


def _without_each_word(text: str) -> Iterator[tuple[str, str]]:
    """A word, and the text without it. The text is searched only once, however long."""
    cuts: dict[str, list[int]] = {}
    for match in _WORD.finditer(text):
        cuts.setdefault(match[0].casefold(), [0]).extend(match.span())
    if len(cuts) < 2:  # leaving out the whole field says as much
        return
    for own in islice(cuts.values(), _MOST_WORDS):
        kept = map(slice, own[::2], [*own[1::2], None])
        yield text[own[-2] : own[-1]], "".join([text[piece] for piece in kept])


def _in_batches(omissions: Iterator[_Omission], rows: int) -> Iterator[list[_Omission]]:
    batch, variants = [], 0
    for omission in omissions:
        batch.append(omission)
        variants += len(omission.rows)
        if variants >= _VARIANTS_PER_ROW * rows:
            yield batch
            batch, variants = [], 0
    if batch:
        yield batch


def _shown(cells: pa.Array) -> pa.Array:
    return pc.utf8_slice_codeunits(pa.array(cells, TEXT), 0, _VALUE_SHOWN)


def _effects(at: object, field: str, words: list[str], values: object, effects: object) -> pa.Table:
    return pa.table(
        {
            "at": pa.array(at, pa.int64()),
            "field": pa.repeat(pa.scalar(field, TEXT), len(words)),
            "value": pa.array(values, TEXT),
            "word": pa.array(words, TEXT),
            "effect": pa.array(effects, pa.float64()),
        }
    )


def _largest(effects: pa.Table, top: int) -> pa.Table:
    at, sizes = np.asarray(effects["at"]), np.abs(effects["effect"])
    order = np.lexsort([-sizes, at])
    ranks = np.arange(len(order)) - np.searchsorted(at[order], at[order])
    # A row that nothing moves still gets a line, so that its prediction is there.
    return effects.take(order[(ranks == 0) | ((ranks < top) & (sizes[order] > 0))])
