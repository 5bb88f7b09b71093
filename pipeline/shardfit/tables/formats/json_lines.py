"""JSON Lines.

Arrow's reader is not used: it refuses a key whose type varies, rounds long ids beside decimals
and rewrites text that looks like a time.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from pydantic_core import from_json

from shardfit.errors import InputError
from shardfit.tables.columns import Columns
from shardfit.tables.formats.raw import BadRow, Batch, RawTable, Reject
from shardfit.tables.formats.text import TextFile
from shardfit.tables.limits import MAX_COLUMNS
from shardfit.tables.values import typed

_Rows = dict[int, dict[str, Any]]


class JsonLinesTable(RawTable):
    """One object on each line.

    Any row may add a key, so they are gathered until the `wanted` ones are found, or through the
    first `most_bytes`.
    """

    @staticmethod
    def recognises(text: TextFile) -> bool:
        is_named_so = re.search(r"\.(jsonl|ndjson)(\.\w+)?$", text.name.lower())
        return bool(is_named_so or re.match(r'\s*(\[\s*)?\{\s*["}]', text.head))

    def __init__(self, text: TextFile, wanted: Columns | None, most_bytes: float) -> None:
        self._text = text
        self.origin = text.name
        if re.match(r"\s*(\[|\{ *\n)", text.head):
            raise InputError(
                f"{text.name} is one JSON document. Save it as JSON Lines, one object on each line."
            )
        keys: dict[str, None] = {}
        for line, block in text.blocks():
            keys |= dict.fromkeys(chain(*self._rows(line, block, lambda bad: None).values()))
            most_bytes -= len(block)
            is_enough = most_bytes < 0 or (wanted and wanted.are_among(keys))
            if len(keys) > MAX_COLUMNS or (keys and is_enough):
                break
        if not keys:
            raise InputError(f"{self.place(1)}: {text.head[:80]!r} is not a JSON object with keys.")
        self.names = list(keys)

    def batches(self, positions: Sequence[int], reject: Reject) -> Iterator[Batch]:
        names = {at: self.names[at] for at in positions}
        for line, block in self._text.blocks():
            rows = self._rows(line, block, reject).values()
            cells = {at: typed([row.get(name) for row in rows]) for at, name in names.items()}
            yield Batch(len(rows), cells)

    def line_of(self, row: int) -> int:
        blocks = (self._rows(line, block, lambda bad: None) for line, block in self._text.blocks())
        return next(islice(chain.from_iterable(blocks), row, None))

    def _rows(self, first_line: int, block: bytes, reject: Reject) -> _Rows:
        """A block's objects, by their lines."""
        with suppress(ValueError):
            lines = enumerate(block.split(b"\n"), first_line)
            rows = {line: from_json(text, cache_strings="keys") for line, text in lines if text}
            if set(map(type, rows.values())) <= {dict}:
                return rows
        # Python's parser is slower, but takes half an emoji, which text that was cut short has.
        rows = {}
        for line, text in enumerate(self._text.decode(block, first_line).split("\n"), first_line):
            row = None
            with suppress(ValueError, RecursionError):
                row = json.loads(text)
            if isinstance(row, dict):
                rows[line] = row
            elif text.strip():
                reject(BadRow(line, text, "this is not one whole JSON object"))
        return rows
