"""The one place where a file's bytes become text."""

import logging
from typing import NamedTuple

from bs4.dammit import UnicodeDammit

# It logs each file that is no text at all, which callers handle themselves.
logging.getLogger("bs4.dammit").setLevel(logging.ERROR)


class Decoded(NamedTuple):
    text: str
    encoding: str  # In lower case, such as `utf-8`, `utf-16le` or `windows-1252`.
    is_whole: bool  # False if some bytes had to be replaced.


def decoded(data: bytes) -> Decoded:
    """Follow a byte order mark, or else take UTF-8, or else Windows-1252.

    Statistical detectors misread short files, some even valid UTF-8, so the order is fixed.
    """
    found = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
    text = found.unicode_markup or ""
    is_whole = not (text and found.contains_replacement_characters)
    return Decoded(text, found.original_encoding or "utf-8", is_whole)


def to_text(data: bytes) -> str:
    """Read any bytes as text, without a byte order mark. Never fails, and keeps line ends."""
    return decoded(data).text


def whole_characters(text: str) -> str:
    """Join the surrogate pairs that JSON and YAML escapes leave, and replace lone halves."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
