"""The end of a message about an unknown word."""

import difflib
from collections.abc import Iterable

_MOST_LISTED = 12


def suggestion(word: str, choices: Iterable[str]) -> str:
    known = list(choices)
    if close := difflib.get_close_matches(word, known, n=1):
        return f"Did you mean '{close[0]}'?"
    more = f", and {len(known) - _MOST_LISTED} more" if len(known) > _MOST_LISTED else ""
    listed = ", ".join(known[:_MOST_LISTED]) + more
    return f"Choose from: {listed}." if known else "There is none to choose from."
