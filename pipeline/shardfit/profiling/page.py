"""A table's profile, from its survey."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardfit.metrics import Numbers
from shardfit.prepare.english import RemoveStopWords
from shardfit.profiling.survey import Column, Key, Survey, Surveyor
from shardfit.report import charts
from shardfit.report.charts import Axis
from shardfit.report.page import Bar, Cell, Panel, Section, Table, bars, by_column, render
from shardfit.report.wording import number, percent, short, value_name
from shardfit.tables.hashing import hash_strings

_SHOWN = 12
_TERMS_SHOWN = 15
_CLASSES_SHOWN = 200
_FEWEST_ROWS = 5
_ROWS_FOR_A_MEAN = 30
_LONG_TAIL = 2
_FIRST_LARGE = 10  # below it, log(1 + x) is much like x
_STOP_WORDS = pa.array(RemoveStopWords.model_fields["words"].default)
_UNDESCRIBED = {"id": "tells the rows apart", "photo": "names of image files"}


@dataclass(frozen=True)
class ProfilePage:
    source: str
    surveyor: Surveyor
    survey: Survey
    notes: Sequence[str]

    def html(self) -> bytes:
        survey, columns, sampled = self.survey, self.surveyor.columns, len(self.survey.outcome)
        lead = f"What each column holds, and how it relates to the target, {self._target}."
        if sampled < survey.rows:
            lead += (
                " Counts, means, extremes and skew are of all rows; charts and medians are of a "
                f"random {sampled:,}."
            )
        headlines = [
            ("Rows", f"{survey.rows:,}"),
            ("Columns", f"{len(columns):,}"),
            ("Cells missing", percent(survey.missing.total() / survey.rows / len(columns))),
            ("Rows without a target", f"{survey.missing[self.surveyor.target]:,}"),
        ]
        return render(
            f"Profile of {short(self.source.rpartition('/')[2])}", lead, headlines, self._sections()
        )

    def _sections(self) -> Iterator[Section]:
        columns = self.surveyor.columns
        yield Section(f"Target: {self._target}", list(self._target_panels()), self._target_lead())
        yield Section(
            "Columns", [self._overview()], " ".join(short(n, 300) for n in self.notes[:20])
        )
        for column in (each for each in columns if each.name != self.surveyor.target):
            name, lead = short(column.name), f"{column.role.capitalize()}: {self._summary(column)}."
            if column.role in ("number", "date", "text"):
                yield Section(name, list(self._measure_panels(column)), lead)
            elif column.role in ("category", "path"):
                yield Section(name, list(self._value_panels((column.name, 0))), lead)
            for level in range(1, column.levels + 1):
                key = column.name, level
                lead = f"Part {level} of the path: {self._distinct(key)}."
                yield Section(f"{name}, level {level}", list(self._value_panels(key)), lead)

    @cached_property
    def _target(self) -> str:
        return short(self.surveyor.target)

    @cached_property
    def _outcome_axis(self) -> Axis:
        if (focus := self.surveyor.focus) is not None:
            return Axis(f"% of class {short(focus, 24)}")
        return self._axis(self.surveyor.target, self._target)

    def _axis(self, name: str, label: str) -> Axis:
        shape = self.survey.shapes[name]
        if shape.skew > _LONG_TAIL and shape.moments.high > _FIRST_LARGE:
            return Axis(f"{label} (log scale)", "log")
        return Axis(label)

    def _target_lead(self) -> str:
        column = next(c for c in self.surveyor.columns if c.name == self.surveyor.target)
        if (focus := self.surveyor.focus) is None:
            return f"A number: {self._summary(column)}."
        return (
            f"Classes: {self._summary(column)}. Below, columns are set against the share of rows "
            f"that are of class {short(focus)}."
        )

    def _target_panels(self) -> Iterator[Panel]:
        if self.surveyor.focus is not None:
            note = "Rows of each class, commonest first. Rare classes are hard to learn."
            counts = self.survey.tallies[self.surveyor.target, 0].table[:_CLASSES_SHOWN]
            yield Panel("Classes", by_column(self._counts(counts, "class")), note)
            return
        values = self.survey.outcome
        note = "Taller bars hold more rows. A long empty stretch means a few extreme values."
        yield Panel("Distribution", charts.histogram(values, Axis(self._target)), note)
        note = (
            "The same rows by log(1 + value). If this is the more even of the two, relative "
            "error, such as RMSLE, is likely the better measure."
        )
        logged = charts.histogram(values, Axis(f"{self._target} (log scale)", "log"))
        yield Panel("Distribution, logged", logged, note)

    def _overview(self) -> Panel:
        rows: list[list[Cell]] = []
        for column in self.surveyor.columns:
            share = self.survey.missing[column.name] / self.survey.rows
            role = "target" if column.name == self.surveyor.target else column.role
            rows.append(
                [short(column.name), role, self._summary(column), Bar(percent(share), share)]
            )
        note = (
            "A role is judged from a column's cells. Missing means blank or, for numbers and "
            "dates, unreadable. Skew is 0 for a symmetric column, and over 2 for a long tail."
        )
        table = Table(["column", "role", "summary", "missing"], rows, labels=3)
        return Panel("Roles and missing values", table, note, wide=True)

    def _summary(self, column: Column) -> str:
        if column.role in ("category", "path"):
            return self._distinct((column.name, 0))
        if column.name not in self.survey.shapes:
            return _UNDESCRIBED.get(
                column.role, f"in the sample that roles come from, {column.detail}"
            )
        shape, sample = self.survey.shapes[column.name], self.survey.sample[column.name, 0]
        if not shape.moments.count:
            return "no values"
        spell = Axis(kind="date" if column.role == "date" else "linear").spell
        median = np.nanmedian(sample) if np.isfinite(sample).any() else np.nan
        span = f"{spell(shape.moments.low)} to {spell(shape.moments.high)}"
        span += " characters" * (column.role == "text")
        mean = spell(shape.moments.mean)
        return f"{span}, median {spell(median)}, mean {mean}, skew {round(shape.skew, 1) + 0:.1f}"

    def _distinct(self, key: Key) -> str:
        tally = self.survey.tallies[key]
        values = tally.table.filter(pc.field("value") != "")
        if not len(values):
            return "no values"
        share = percent(values["rows"][0].as_py() / self.survey.rows)
        return (
            f"{'' if tally.whole else 'over '}{len(values):,} values, of which "
            f"“{short(values['value'][0].as_py())}” is the commonest ({share})"
        )

    def _measure_panels(self, column: Column) -> Iterator[Panel]:
        values, outcome = self.survey.sample[column.name, 0], self.survey.outcome
        what = {"text": "length", "date": "date"}.get(column.role, "value")
        label = "characters" if column.role == "text" else short(column.name)
        axis = Axis(label, "date") if column.role == "date" else self._axis(column.name, label)
        note = f"The share of filled rows at each {what}."
        yield Panel(f"Distribution of the {what}", charts.histogram(values, axis), note)
        if self.surveyor.focus is None:
            chart = charts.trend(values, outcome, axis, self._outcome_axis)
            note = "The line is the target's median, and the shade holds its middle half."
        else:
            chart = charts.trend(values, 100 * outcome, axis, self._outcome_axis, spread=False)
            note = "The class's share in groups of rows."
        note += f" A flat line means that the {what} alone says little."
        yield Panel(f"{self._target} against the {what}", chart, note)
        if column.role == "text":
            yield self._terms(column.name)

    def _terms(self, name: str) -> Panel:
        tally = self.survey.tallies[name, 0].table
        kept = tally.filter(pc.invert(pc.is_in(tally["value"], _STOP_WORDS)))[:_TERMS_SHOWN]
        shares = [rows / self.survey.texts for rows in kept["rows"].to_pylist()]
        words = [short(word) for word in kept["value"].to_pylist()]
        table = by_column({"word": words, "rows": bars(shares, map(percent, shares))})
        note = (
            f"The share of {self.survey.texts:,} rows that have the word in their first 1,000 "
            "characters. English words such as “the” are left out."
        )
        return Panel("Commonest words", table, note)

    def _counts(self, tally: pa.Table, heading: str) -> dict[str, Sequence[Cell]]:
        rows = tally["rows"].to_pylist()
        return {
            heading: [value_name(each) for each in tally["value"].to_pylist()],
            "rows": [f"{each:,}" for each in rows],
            "share": bars(rows, (percent(each / self.survey.rows) for each in rows)),
        }

    def _value_panels(self, key: Key) -> Iterator[Panel]:
        tally = self.survey.tallies[key]
        table, common = tally.table, tally.table[:_SHOWN]
        rough = "" if tally.whole else " Rare values were dropped for room, so this is approximate."
        note = "How many rows have each value." + rough
        yield Panel("Commonest values", by_column(self._counts(common, "value")), note)
        if self.surveyor.focus is None:
            yield from self._boxes(key, common)

        known = table["known"].to_numpy()
        fewest = int(np.clip(self.survey.rows // 200, 1, _ROWS_FOR_A_MEAN))
        means = np.where(known >= fewest, table["total"].to_numpy() / known.clip(1), -np.inf)
        note = f"Among values with {fewest} or more rows." + rough
        if (focus := self.surveyor.focus) is not None:
            title = f"Highest share of class {short(focus, 24)}"
            yield from self._highest(title, table, means, "share", note)
            return
        yield from self._highest(f"Highest mean {self._target}", table, means, "mean", note)
        note = "Each value's single highest row: where the extremes are." + rough
        highest = table["highest"].to_numpy()
        yield from self._highest(f"Highest maximum {self._target}", table, highest, "maximum", note)

    def _boxes(self, key: Key, common: pa.Table) -> Iterator[Panel]:
        outcome, hashes = self.survey.outcome, self.survey.sample[key]
        groups = [
            (value_name(value), outcome[(hashes == hashed) & ~np.isnan(outcome)])
            for value, hashed in zip(
                common["value"].to_pylist(), hash_strings(common["value"]), strict=True
            )
        ]
        note = "A box holds the middle half of a value's rows, split at the median; its line, 90%."
        if groups := [group for group in groups if len(group[1]) >= _FEWEST_ROWS]:
            yield Panel(f"{self._target} by value", charts.boxes(groups, self._outcome_axis), note)

    def _highest(
        self, title: str, tally: pa.Table, figures: Numbers, heading: str, note: str
    ) -> Iterator[Panel]:
        order = np.argsort(-figures, kind="stable")[: min(_SHOWN, np.isfinite(figures).sum())]
        counts, spell = (
            self._counts(tally.take(order), "value"),
            percent if heading == "share" else number,
        )
        shown = bars(figures[order].tolist(), map(spell, figures[order]))
        if shown:
            columns = {"value": counts["value"], "rows": counts["rows"], heading: shown}
            yield Panel(title, by_column(columns), note)
