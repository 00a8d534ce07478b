"""Tells when a heading spells another one with letters that only look the same."""

import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from bot.rules.headings import heading_key


def imitated(title: str, headings: Iterable[str]) -> str | None:
    """Find the heading that a reader would take this title for, although its letters differ."""
    for heading in headings:
        (key, shapes), (other_key, others) = _shapes(title), _shapes(heading)
        if key != other_key and len(shapes) == len(others) and all(map(_meet, shapes, others)):
            return heading
    return None


def _meet(one: str, other: str) -> bool:
    """Whether one letter passes for the other, or in two scripts both pass for a third."""
    if one[0] in other or other[0] in one:
        return True
    return not set(one).isdisjoint(other) and _script(one[0]) != _script(other[0])


def _script(letter: str) -> str:
    return "LATIN" if letter.isascii() else unicodedata.name(letter, "").partition(" ")[0]


@lru_cache(maxsize=4096)
def _shapes(title: str) -> tuple[str, tuple[str, ...]]:
    """Give a title's key, and for each of its letters all that it can pass for."""
    in_ascii = {"0": "o", "1": "l", "i": "l" if "I" in title else ""}
    key = heading_key(title)
    return key, tuple(c + (in_ascii.get(c, "") if c.isascii() else _twins(c)) for c in key)


def _twins(letter: str) -> str:
    """Look a letter up in Unicode's list of confusable characters, in both its cases."""
    from confusable_homoglyphs.confusables import confusables_data  # Takes a tenth of a second.

    found = (
        twin["c"] for case in (letter, letter.upper()) for twin in confusables_data.get(case, ())
    )
    twins = "".join(twin.casefold() for twin in found if len(twin) == 1)
    return twins + "i" if "l" in twins else twins  # The list files a capital I under l.
