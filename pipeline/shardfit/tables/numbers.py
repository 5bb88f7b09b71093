"""Numbers as people write them: `1,250.50`, `1.250,50 €`, `(12)`, `7%`."""

import math
import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardfit.tables.values import text_bytes

_LONGEST_NUMBER = 400
_PLAIN_FORMS = str.maketrans("−–＋－．，％’", "--+-.,%'")
_TRUTH_VALUES = {"true": 1.0, "false": 0.0}
_CURRENCY = (
    r"(?:[a-z]{0,3}[$¢-¥֏฿\u20a0-\u20c0＄￡￥円元]|usd|eur|gbp|jpy|cny|rmb|inr|rub|brl|cad|aud|nzd|chf"
    r"|sek|nok|dkk|pln|czk|huf|try|uah|mxn|zar|krw|sgd|hkd|aed|kr|zł|kč|rs|руб|грн|р)\.?"
)
_NUMBER = re.compile(
    rf"(?P<sign>[-+]?) ?(?P<currency>{_CURRENCY})? ?(?P<inner_sign>-?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?)(?:(?P<exponent>e[-+]?\d+)|[.,]-{0,2})?"
    rf" ?(?:(?P<percent>%)|{_CURRENCY})?(?P<final_sign>-?)"
)


def _digits_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    # Groups of two are India's: 1,25,000.
    grouped = rf"(?!0)\d{{1,3}}(?:[{thousands}' ]\d{{3}})+|(?!0)\d\d?(?:,\d\d)+,\d{{3}}"
    return re.compile(rf"({grouped}|\d*)(?:[{decimal}](\d+))?")


_WITH_POINT = _digits_pattern(".", ",")
_WITH_COMMA = _digits_pattern(",", ".")
_PLAIN = re.compile(r"-?\d{1,99}(\.\d{1,99})?")

# By whether the decimal mark is a comma: the mark, and the spellings that Arrow is given to read.
_SPACE = "[ \xa0\u202f]"
_UNIT = f"({_SPACE}?([$€£₽]|EUR|USD|kr|zł|Kč|руб))?"
_USUAL = {
    None: ("", rf"^-?[$€£]?(\d+|[1-9]\d?\d?({_SPACE}\d\d\d)+){_UNIT}$"),
    False: (".", rf"^-?[$€£]?(\d+|[1-9]\d?\d?((,|'|{_SPACE})\d\d\d)+)(\.\d+)?{_UNIT}$"),
    True: (",", rf"^-?€?(\d+|[1-9]\d?\d?((\.|'|{_SPACE})\d\d\d)+)(,\d+)?{_UNIT}$"),
}


def number_readings(cell: str) -> tuple[float, float]:
    """A cell's value if the decimal mark is a point, and if it is a comma; NaN if it has none."""
    if len(cell.strip()) > _LONGEST_NUMBER:
        return math.nan, math.nan
    text = " ".join(cell.translate(_PLAIN_FORMS).lower().split())
    if text in _TRUTH_VALUES:
        return _TRUTH_VALUES[text], _TRUTH_VALUES[text]
    if text.startswith("(") and text.endswith(")"):
        text = f"-{text[1:-1]}"
    parts = _NUMBER.fullmatch(text)
    if parts is None or len(sign := "".join(parts.group("sign", "inner_sign", "final_sign"))) > 1:
        return math.nan, math.nan

    def value(pattern: re.Pattern[str]) -> float:
        if (digits := pattern.fullmatch(parts["digits"])) is None:
            return math.nan
        whole = "".join(filter(str.isdecimal, digits[1]))
        number = float(f"{sign}{whole}.{digits[2] or 0}{parts['exponent'] or ''}")
        return math.nan if math.isinf(number) else number / (100 if parts["percent"] else 1)

    with_point, with_comma = value(_WITH_POINT), value(_WITH_COMMA)
    if with_point != with_comma and not math.isnan(with_point + with_comma):
        if parts["exponent"]:  # A mantissa has no thousands.
            return (with_point, math.nan) if "." in text else (math.nan, with_comma)
        if "," in text and parts["currency"] in ("$", "us$", "£", "¥", "₹"):
            return with_point, math.nan
    return with_point, with_comma


def is_number(cell: str) -> bool:
    return bool(_PLAIN.fullmatch(cell)) or not all(map(math.isnan, number_readings(cell)))


def cast_numbers(text: pa.Array, decimal_comma: bool | None) -> NDArray[np.float64]:
    """The cells that are spelled in the usual ways, at Arrow's speed; NaN for the rest.

    While the decimal mark is unknown, those are only whole numbers.
    """
    mark, usual = _USUAL[decimal_comma]
    # A cast that fails is slow, so it is tried only where it is likely to work.
    if not text_bytes(text).tobytes().translate(None, f"0123456789+-eE{mark}".encode()):
        with suppress(pa.ArrowInvalid):
            return _as_floats(text, mark)
    text = pc.if_else(pc.match_substring_regex(text, usual), text, None)
    return _as_floats(pc.replace_substring_regex(text, f"[^-0-9{mark}]+", ""), mark)


def _as_floats(text: pa.Array, mark: str) -> NDArray[np.float64]:
    pointed = pc.replace_substring(text, ",", ".") if mark == "," else text
    return np.array(pointed.cast(pa.float64()).to_numpy(zero_copy_only=False))
