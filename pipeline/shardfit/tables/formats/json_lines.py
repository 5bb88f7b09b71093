"""JSON Lines. Arrow's reader is not used, because it refuses a key whose type varies."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

from shardfit.errors import InputError
from shardfit.tables.formats.raw import BadRow, Batch, RawTable, Reject
from shardfit.tables.formats.text import TextFile
from shardfit.tables.limits import MAX_COLUMNS


class JsonLinesTable(RawTable):
    """One object on each line. Finding the columns takes a pass, since any row may add a key."""

    @staticmethod
    def recognises(text: TextFile) -> bool:
        is_named_so = re.search(r"\.(jsonl|ndjson)(\.\w+)?$", text.name.lower())
        return bool(is_named_so or re.match(r'\s*(\[\s*)?\{\s*["}]', text.head))

    def __init__(self, text: TextFile) -> None:
        self._text = text
        self.origin = text.name
        if re.match(r"\s*(\[|\{ *\n)", text.head):
            raise InputError(
                f"{text.name} is one JSON document. Save it as JSON Lines, one object on each line."
            )
        keys: dict[str, Any] = {}
        for _, row in chain.from_iterable(self._blocks(lambda bad: None)):
            keys |= row
            if len(keys) > MAX_COLUMNS:
                break
        if not keys:
            raise InputError(f"{self.place(1)}: {text.head[:80]!r} is not a JSON object with keys.")
        self.names = list(keys)

    def batches(self, positions: Sequence[int], reject: Reject) -> Iterator[Batch]:
        for rows in self._blocks(reject):
            cells = {at: [row.get(self.names[at]) for _, row in rows] for at in positions}
            yield Batch(len(rows), cells)

    def line_of(self, row: int) -> int:
        return next(islice(chain.from_iterable(self._blocks(lambda bad: None)), row, None))[0]

    def _blocks(self, reject: Reject) -> Iterator[list[tuple[int, dict[str, Any]]]]:
        for first_line, block in self._text.blocks():
            rows = []
            lines = self._text.decode(block, first_line).split("\n")
            for line, text in enumerate(lines, first_line):
                if not text.strip():
                    continue
                try:
                    row = json.loads(text)
                except (ValueError, RecursionError):
                    row = None
                if isinstance(row, dict):
                    rows.append((line, row))
                else:
                    reject(BadRow(line, text, "this is not one whole JSON object"))
            yield rows
