"""Cleaning steps that know some English."""

from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardfit.prepare.text_steps import Rewrite, text
from shardfit.settings import OneOrMore

# Irregular forms come first. A final 's is left alone elsewhere, as it may be a possessive.
_CONTRACTIONS = {
    r"\bwon['’]t": "will not",
    r"\bcan['’]t": "can not",
    r"\bshan['’]t": "shall not",
    r"\bain['’]t": "is not",
    r"\b(it|he|she|that|there|what|here|who)['’]s": r"\1 is",
    r"(\pL)n['’]t": r"\1 not",
    r"(\pL)['’]re": r"\1 are",
    r"(\pL)['’]ll": r"\1 will",
    r"(\pL)['’]ve": r"\1 have",
    r"(\pL)['’]d": r"\1 would",
    r"\b(i)['’]m": r"\1 am",
}

# Negations stay: "not worn" is not "worn".
_STOP_WORDS = """
a about after again all also am an and any are as at be because been before being between both but
by can could did do does doing during each for from further had has have having he her here hers
him his how i if in into is it its itself just me more most my myself of on once or other our ours
own same she should so some such than that the their theirs them then there these they this those
through to too until very was we were what when where which while who whom why will with would you
your yours
"""
_PUNCTUATION = ".,;:!?()[]\"'"


class ExpandContractions(Rewrite):
    """Write "won't" as "will not", "it's" as "it is", and so on."""

    step: Literal["expand_contractions"]

    def rewrite(self, cells: pa.Array) -> pa.Array:
        affected = pc.match_substring_regex(cells, "['’]")
        expanded = cells.filter(affected)
        for pattern, replacement in _CONTRACTIONS.items():
            expanded = pc.replace_substring_regex(expanded, rf"(?i){pattern}\b", replacement)
        return pc.replace_with_mask(cells, affected, expanded)


class RemoveStopWords(Rewrite):
    """Drop these `words`, in any case and with the punctuation around them."""

    step: Literal["remove_stop_words"]
    words: OneOrMore[str] = tuple(_STOP_WORDS.split())

    def rewrite(self, cells: pa.Array) -> pa.Array:
        rows = pc.utf8_split_whitespace(cells)
        words = rows.flatten()
        unwanted = pc.utf8_lower(pa.array([*self.words, ""], pa.large_string()))
        kept = pc.invert(pc.is_in(pc.utf8_lower(pc.utf8_trim(words, _PUNCTUATION)), unwanted))
        kept_before = np.append(0, np.cumsum(kept.to_numpy(zero_copy_only=False)))
        shorter = pa.LargeListArray.from_arrays(kept_before[rows.offsets], words.filter(kept))
        return pc.binary_join(shorter, text(" "))
