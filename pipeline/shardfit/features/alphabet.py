"""What each Unicode character becomes in a word: folded letters, a break, or nothing.

The table is filled a page at a time as text needs it, since classing all of Unicode would cost
every process a second.
"""

import unicodedata

import numpy as np

from shardfit.jit import Packed

PAGE_BITS = 8
PAGES = 0x110000 >> PAGE_BITS
LETTER_BITS = 21  # an entry packs up to three letters, the first lowest; 0 is no letter
BREAK = ord(" ")

_table = np.zeros(PAGES << PAGE_BITS, np.uint64)
_filled = np.zeros(PAGES, np.uint8)

_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
_APOSTROPHES = "'’‘`´ʼ"


def folding_table(pages: list[int]) -> Packed:
    """The table by code point, with at least these pages filled."""
    for page in pages:
        if not _filled[page]:
            codes = range(page << PAGE_BITS, (page + 1) << PAGE_BITS)
            _table[codes.start : codes.stop] = [_pack(fold(chr(code))) for code in codes]
            _filled[page] = True
    return _table


def fold(character: str) -> str:
    """Lower case without accents; emoji and characters of unspaced scripts are words alone."""
    if character in _APOSTROPHES:
        return ""
    if unicodedata.category(character) == "So":
        return f" {character} "
    plain = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())
    letters = "".join(map(_fold_plain, plain))
    if letters and unicodedata.name(letters[0], "").startswith(_UNSPACED_SCRIPTS):
        return f" {letters[0]} "
    return letters[:3]


def _fold_plain(character: str) -> str:
    category = unicodedata.category(character)
    is_accent = category == "Mn" and unicodedata.name(character, "").startswith(
        ("COMBINING", "VARIATION")
    )
    if is_accent or category in ("Cf", "Me"):
        return ""
    return character if category[0] in "LNM" else " "


def _pack(letters: str) -> int:
    return sum(ord(letter) << LETTER_BITS * place for place, letter in enumerate(letters))
