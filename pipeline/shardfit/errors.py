"""The one error that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The user's data, recipe or options are at fault; the message names the cause and the cure."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """Point to the valid choice nearest to a mistyped word, or list them if none is near."""
    known = list(choices)
    if nearest := get_close_matches(word, known, n=1):
        return f"Did you mean {nearest[0]!r}?"
    shown = ", ".join(map(repr, known[:20])) + (", ..." if len(known) > 20 else "")
    return f"Choose from: {shown}." if known else "There is none to choose from."
