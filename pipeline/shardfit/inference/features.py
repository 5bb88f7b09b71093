"""Cleaning steps and features for columns of known roles."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from shardfit.inference.roles import ColumnProfile, ColumnRole
from shardfit.inference.target import skewness
from shardfit.prepare.photo_measures import Measures

_FEW_VALUES = 16
_MANY_VALUES = 5_000  # in the sample
_MOST_LEVELS = 3
_MOST_RELATIVE = 3
# Over a shorter span, a trend or a cycle would be fitted to a few days' noise.
_DAYS_TO_SHOW = {"days": 28, "weekday": 28, "month": 730}
_SKEWED = 0.75
_ONLY_LOGARITHM = 3  # beyond this skew, a few rows would set the slope of the plain values
_LENGTH_EDGES = [1, 8, 12, 16, 20, 24, 28, 32, 36, 40, 48, 64, 96, 128, 192, 256, 384, 512, 768]


class FeaturePlan:
    """A recipe's `clean` and `features`. `taken` are the names that new columns must avoid."""

    def __init__(
        self,
        columns: Sequence[ColumnProfile],
        taken: Collection[str],
        photos: dict[str, str],
        classes: int | None,
    ) -> None:
        self.clean: list[dict[str, Any]] = []
        self.features: dict[str, dict[str, Any]] = {}
        self._columns, self._taken = columns, {name.casefold() for name in taken}
        self._labels = [column.name for column in self._with("category", "path")]
        self._numbers: list[str] = []
        self._amounts: list[str] = []
        self._lengths: list[str] = []
        for column in columns:
            match column.role:
                case "number":
                    self._add_number(column)
                case "path":
                    self._add_levels(column)
                case "date":
                    self._add_date(column)
                case "text":
                    self._add_length(column)
        measures = self._add_photos(photos)
        if texts := sorted(self._with("text"), key=lambda column: column.words):
            self._add_text(texts)
            kinds = [c for c in self._with("path", "category") if 20 * c.distinct <= c.filled]
            if kinds:
                self._add_relative(max(kinds, key=lambda column: column.distinct))
        # A net, or a model of many classes, has too many weights for each column to read these.
        keys = [
            c.name
            for c in self._with("category")
            if c.distinct > _MANY_VALUES and (classes or 0) <= 2
        ]
        self._add("labels", "categories", self._labels, max_columns=20_000)
        self._add("keys", "categories", keys, max_columns=2_000_000, hash_bits=26)
        self._add("numbers", "numbers", self._numbers)
        self._add("amounts", "numbers", self._amounts + self._lengths, log=True)
        self._add("photos", "numbers", measures)

    @property
    def most_width(self) -> int:
        """A bound on the columns of all the features but those of text."""
        values = sum(_MOST_LEVELS * c.distinct for c in self._with("category", "path"))
        return values + (_FEW_VALUES + 6) * len(self._with("number", "date", "photo"))

    def _with(self, *roles: ColumnRole) -> list[ColumnProfile]:
        return [column for column in self._columns if column.role in roles]

    def _add(self, name: str, kind: str, columns: Sequence[Any], **settings: Any) -> None:
        if columns:
            self.features[name] = {"kind": kind, "columns": list(columns), **settings}

    def _new(self, name: str) -> str:
        while name.casefold() in self._taken:
            name += "_"
        self._taken.add(name.casefold())
        return name

    def _are_free(self, column: str, parts: Sequence[str]) -> list[str]:
        return [part for part in parts if f"{column}_{part}".casefold() not in self._taken]

    def _add_number(self, column: ColumnProfile) -> None:
        assert column.values is not None
        is_few = column.distinct <= _FEW_VALUES and column.is_whole
        skew = 0 if is_few else skewness(column.values)
        if skew > _SKEWED:
            self._amounts.append(column.name)
        if skew < _ONLY_LOGARITHM:
            self._numbers.append(column.name)
        # A straight line can't follow a grade or a code, nor tell a blank from the mean.
        if is_few:
            self._labels.append(column.name)
        elif np.isnan(column.values).mean() > 0.01 and _fits_formula(column.name):
            self._make(f"{column.name}_missing", f"missing(`{column.name}`)")

    def _add_relative(self, kind: ColumnProfile) -> None:
        """An amount beside what is usual for its kind, as a cheap car is among cars."""
        for column in [c for c in self._with("number") if c.name in self._amounts][:_MOST_RELATIVE]:
            name, usual = column.name, f"median_by_{kind.name}"
            is_positive = column.values is not None and np.nanmin(column.values) >= 0
            if is_positive and _fits_formula(name + usual) and self._are_free(name, [usual]):
                step = {"step": "group_statistics", "by": kind.name, "columns": name}
                self.clean.append(step | {"statistics": "median"})
                self._make(f"{name}_relative", f"log1p(`{name}`) - log1p(`{name}_{usual}`)")
                self._amounts.append(f"{name}_{usual}")

    def _make(self, name: str, formula: str) -> None:
        self._numbers.append(self._new(name))
        self.clean.append({"step": "formula", "make": {self._numbers[-1]: formula}})

    def _add_levels(self, column: ColumnProfile) -> None:
        depth = np.median([cell.count(column.detail) + 1 for cell in column.examples])
        levels = range(1, int(np.clip(depth, 2, _MOST_LEVELS)) + 1)
        into = [self._new(f"{column.name}_{level}") for level in levels]
        self.clean.append(
            {"step": "split", "column": column.name, "separator": column.detail, "into": into}
        )
        self._labels += into[:-1]

    def _add_date(self, column: ColumnProfile) -> None:
        assert column.values is not None
        span = np.nanmax(column.values) - np.nanmin(column.values)
        shown = [part for part, days in _DAYS_TO_SHOW.items() if span > days]
        is_alone = all(each.role == "date" for each in self._columns)
        if parts := self._are_free(column.name, shown or ["days"] * is_alone):
            self.clean.append({"step": "date", "column": column.name, "parts": parts})
        for part in parts:
            (self._numbers if part == "days" else self._labels).append(f"{column.name}_{part}")

    def _add_length(self, column: ColumnProfile) -> None:
        stand_ins = [
            cell
            for cell, count in column.counts.most_common(3)
            if count > max(20, 0.02 * column.filled) and column.distinct > column.filled / 2
        ]
        if stand_ins:
            self.clean.append({"step": "placeholder", "columns": column.name, "values": stand_ins})
        length, band = self._new(f"{column.name}_length"), self._new(f"{column.name}_band")
        self.clean.append({"step": "length", "column": column.name, "into": length})
        self.clean.append({"step": "bands", "column": length, "edges": _LENGTH_EDGES, "into": band})
        self._lengths.append(length)
        self._labels.append(band)

    def _add_photos(self, folders: dict[str, str]) -> list[str]:
        if folders:
            places = list(dict.fromkeys(folders.values()))
            self.clean.append({"step": "photos", "columns": list(folders), "folder": places})
        return [f"{name}_{part}" for name in folders for part in Measures._fields]

    def _add_text(self, texts: Sequence[ColumnProfile]) -> None:
        """The shortest text is the title. Categories of many names, such as brands, join it."""
        by_variety = sorted(self._with("category"), key=lambda column: -column.distinct)
        names = [c.name for c in by_variety if c.distinct > 100 and not c.is_code][:1]
        title = [texts[0].name, *names]
        everything = [*title, *(column.name for column in texts[1:])]
        self._add("title", "words", title, ngrams=[1, 2], max_columns=120_000)
        self._add("stems", "words", everything, letters=5, max_columns=60_000)
        if len(texts) > 1:
            self._add("text", "words", everything, ngrams=[1, 2], max_columns=300_000)
        if sum(column.words for column in texts) > 20:
            self._add("opening", "words", everything, first=20, ngrams=[1, 2], max_columns=200_000)
        self.features["spelling"] = {
            "kind": "characters",
            "column": title[0],
            "max_columns": 60_000,
        }

        kinds = self._with("path") or [
            c for c in by_variety if c.name not in names and not c.is_code
        ]
        if kinds:
            kind = kinds[0].name
            self._add("title_by_kind", "words", title, within=kind, max_columns=150_000)
            few = [c.name for c in self._columns if c.name in self._labels and c.distinct <= 8]
            crosses = [[kind, other] for other in [*names, *few[:3]] if other != kind]
            self._add("crosses", "categories", crosses, max_columns=50_000)


def _fits_formula(name: str) -> bool:
    return name.isprintable() and "`" not in name
