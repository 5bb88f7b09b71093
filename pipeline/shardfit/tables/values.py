"""Cells of any type as text, and the canonical form of a category."""

import json

import pyarrow as pa
import pyarrow.compute as pc

TEXT = pa.large_string()
_BLANK = pa.scalar("", TEXT)
_LARGEST_EXACT_INTEGER = 2.0**63


def as_array(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One contiguous array, without dictionary encoding."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Cells as a person would write them: 1.0 is "1", and a null or NaN is blank."""
    array = as_array(column)
    if array.type == TEXT:
        text = array
    elif pa.types.is_floating(array.type):
        text = _floats_as_text(array)
    elif pa.types.is_nested(array.type):
        text = pa.array([_nested_as_text(cell) for cell in array.to_pylist()], TEXT)
    else:
        text = array.cast(TEXT)
    return text.fill_null(_BLANK) if text.null_count else text


def as_category(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The form under which `1`, `1.0` and ` 1 ` are one category, but `00120` is not `120`."""
    text = pc.utf8_trim_whitespace(as_text(column))
    if not pc.any(pc.ends_with(text, "0")).as_py():
        return text
    return pc.replace_substring_regex(text, r"^(-?(?:0|[1-9]\d*))(?:\.0+|(\.\d*[1-9])0+)$", r"\1\2")


def _floats_as_text(floats: pa.Array) -> pa.Array:
    # Arrow writes large floats with an exponent, which would hide a 12-digit code.
    whole = pc.and_(
        pc.equal(pc.floor(floats), floats), pc.less(pc.abs(floats), _LARGEST_EXACT_INTEGER)
    )
    integers = floats.cast(pa.int64(), safe=False).cast(TEXT)
    return pc.if_else(whole, integers, pc.if_else(pc.is_nan(floats), _BLANK, floats.cast(TEXT)))


def _nested_as_text(cell: object) -> str | None:
    return None if cell is None else json.dumps(cell, ensure_ascii=False, default=str)
