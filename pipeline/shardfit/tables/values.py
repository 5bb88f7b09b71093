"""Cells of any type as text, and the canonical form of a category."""

import json
import math
import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, time
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

# A column as it arrives: typed, or as Python objects whose types may differ from row to row.
Cells: TypeAlias = "pa.Array | pa.ChunkedArray | list[Any]"

TEXT = pa.large_string()
BLANK = pa.scalar("", TEXT)
_INTEGER_BOUND = 2.0**63
_PADDED_DECIMAL = re.compile(r"(-?(?:0|[1-9][0-9]*))[.,]([0-9]*)")
_TRUTH_VALUES = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
# The letters of Latin, Greek, Cyrillic, kana, Han and Hangul that normalising leaves alone.
_SETTLED = "¡-ɏΆΈ-ώЀ-ҁҊ-ԯぁ-ゖァ-ー一-鿿가-힣"
# Only these cells are worth a Python call each, once there are enough to pay for the search.
_MAY_NOT_BE_CANONICAL = (
    rf"[^ -~{_SETTLED}]|^ | $|  |,[0-9]*$|\.([0-9]*0)?$|^({'|'.join(_TRUTH_VALUES)})$"
)
_FEW_CELLS = 50


def as_array(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One contiguous array, without dictionary encoding."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def string_buffers(text: pa.Array | pa.ChunkedArray) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
    """The offsets and UTF-8 bytes of a `TEXT` column, uncopied."""
    text = as_array(text)
    _, offsets, content = text.buffers()
    return (
        np.frombuffer(offsets, np.int64, len(text) + 1, 8 * text.offset),
        np.frombuffer(content or b"", np.uint8),
    )


def text_bytes(text: pa.Array) -> NDArray[np.uint8]:
    """The bytes of all the cells of a `TEXT` array, end to end, without a copy."""
    if len(text) == 0:
        return np.empty(0, np.uint8)
    offsets, content = string_buffers(text)
    return content[offsets[0] : offsets[-1]]


def contains(text: pa.Array, character: str) -> bool:
    """Whether any cell holds an ASCII character. Many times faster than a search by cell."""
    return bool((text_bytes(text) == ord(character)).any())


def typed(cells: list[Any]) -> Cells:
    """Python objects as an array, where they are all text or all numbers that it holds exactly."""
    kinds = set(map(type, cells)) - {type(None)}
    if len(cells) > _FEW_CELLS and kinds <= {str, int, float}:
        kind = TEXT if str in kinds else pa.int64() if kinds == {int} else pa.float64()
        # NaN is how pandas leaves text out. Any other mixture is refused.
        with suppress(pa.ArrowException, OverflowError, UnicodeError):
            return pa.array(cells, kind, from_pandas=True)
    return cells


def as_text(column: Cells) -> pa.Array:
    """Cells as a person would write them: 1.0 is "1", and a null or NaN is blank."""
    if isinstance(column, list):
        return pa.array([_cell_text(cell).encode(errors="replace") for cell in column], TEXT)
    array = as_array(column)
    if array.type == TEXT:
        text = array
    elif pa.types.is_floating(array.type):
        text = _floats_as_text(array)
    elif array.type in (pa.string(), pa.string_view()) or pa.types.is_integer(array.type):
        text = array.cast(TEXT)
    elif pa.types.is_timestamp(array.type):
        moments = array.cast(pa.timestamp("us", array.type.tz), safe=False)
        text = _each_distinct(moments, _cell_text)
    else:
        text = as_text(array.to_pylist())
    return text.fill_null(BLANK) if text.null_count else text


def as_category(column: Cells) -> pa.Array:
    """The form under which `1`, `1.0` and ` 1 ` are one category, but `00120` is not `120`."""
    text = as_text(column)
    if not isinstance(column, list) and pa.types.is_floating(column.type):
        return text
    if len(text) <= _FEW_CELLS:
        return _each_distinct(text, _canonical)
    if not ((text_bytes(text) - np.uint8(ord("0"))) > 9).any():
        return text
    unsure = pc.match_substring_regex(text, _MAY_NOT_BE_CANONICAL)
    return pc.replace_with_mask(text, unsure, _each_distinct(text.filter(unsure), _canonical))


def _each_distinct(array: pa.Array, spell: Callable[[Any], str]) -> pa.Array:
    encoded = array.dictionary_encode()
    spelled = pa.array([spell(value) for value in encoded.dictionary.to_pylist()], TEXT)
    return spelled.take(encoded.indices)


def _canonical(category: str) -> str:
    category = " ".join(unicodedata.normalize("NFC", category).split())
    if (number := _PADDED_DECIMAL.fullmatch(category)) is None:
        return _TRUTH_VALUES.get(category, category)
    whole, fraction = number.groups()
    if "," in category and len(fraction) == 3:
        return category  # The comma may set off thousands.
    return f"{whole}.{fraction}".rstrip("0").rstrip(".")


def _floats_as_text(floats: pa.Array) -> pa.Array:
    values = floats.to_numpy(zero_copy_only=False)
    blank = np.isnan(values)
    if (
        blank | ((np.floor(values) == values) & (np.abs(values) < np.float64(_INTEGER_BOUND)))
    ).all():
        return pa.array(np.where(blank, 0, values).astype(np.int64), mask=blank).cast(TEXT)
    text = pa.array(values + 0, mask=blank).cast(TEXT)
    if not contains(text, "e"):
        return text
    # Arrow is quick to use an exponent, which would hide a 12-digit code.
    with_exponent = pc.match_substring(text, "e").fill_null(False)
    spelled = as_text(list(values[with_exponent.to_numpy(zero_copy_only=False)]))
    return pc.replace_with_mask(text, with_exponent, spelled)


def _cell_text(cell: object) -> str:
    if isinstance(cell, str):
        return cell
    if cell is None:
        return ""
    if isinstance(cell, bool | np.bool_):
        return "true" if cell else "false"
    if isinstance(cell, float | np.floating):
        if math.isnan(cell):
            return ""
        if abs(float(cell)) < _INTEGER_BOUND and cell.is_integer():
            return str(int(cell))
        return np.format_float_positional(cell) if 1e-9 < abs(float(cell)) < 1 else str(cell)
    if isinstance(cell, Decimal):
        return "" if cell.is_nan() else _canonical(f"{cell:f}")
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    if isinstance(cell, list | tuple | dict | np.ndarray):
        content = cell.tolist() if isinstance(cell, np.ndarray) else cell
        return json.dumps(content, ensure_ascii=False, default=str)
    if type(cell).__name__ in ("NAType", "NaTType"):  # The missing values of pandas.
        return ""
    if isinstance(cell, datetime) and cell.tzinfo is None and cell.time() == time.min:
        return str(cell.date())
    return str(cell)
