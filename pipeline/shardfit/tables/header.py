"""Matching the columns that a job wants to a table's header."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from shardfit.errors import InputError, suggest
from shardfit.tables.columns import Columns
from shardfit.tables.limits import MAX_COLUMNS


@lru_cache(maxsize=2 * MAX_COLUMNS)
def name_key(name: str) -> str:
    """The form under which two spellings of a column's name are the same."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


class Header:
    """A table's column names, looked up regardless of case and of spaces around them."""

    def __init__(self, names: Sequence[str], origin: str, advice: str = "") -> None:
        if len(names) > MAX_COLUMNS:
            raise InputError(
                f"{origin} has more than {MAX_COLUMNS:,} columns, which is the limit. "
                "Save it with only the columns that you need."
            )
        self.names = names
        self.origin = origin
        self._advice = advice
        self._positions: dict[str, list[int]] = {}
        for position, name in enumerate(names):
            self._positions.setdefault(name_key(name), []).append(position)

    def __contains__(self, name: str) -> bool:
        return name_key(name) in self._positions

    def position(self, name: str) -> int:
        """Where a column is. Among names that differ only in case, the exact one wins."""
        alike = self._positions.get(name_key(name))
        if alike is None:
            raise self.missing(name)
        exact = [position for position in alike if self.names[position].strip() == name] or alike
        if len(exact) > 1:
            places = " and ".join(str(position + 1) for position in exact)
            raise InputError(
                f"{self.origin}: columns {places} are each called {name!r}. Rename all but one."
            )
        return exact[0]

    def missing(self, name: str) -> InputError:
        hint = suggest(name, (known.strip()[:80] for known in self.names))
        return InputError(f"{self.origin} has no column {name!r}. {hint} {self._advice}".rstrip())

    def id_column(self, columns: Columns) -> str | None:
        return next((name for name in columns.id if name in self), None)

    def locate(self, columns: Columns, may_lack: bool = False) -> dict[str, int]:
        """The position of each column to read."""
        names = [name for name in columns.required if name in self or not may_lack]
        if (id_column := self.id_column(columns)) is not None:
            names.append(id_column)
        return {name: self.position(name) for name in names}
