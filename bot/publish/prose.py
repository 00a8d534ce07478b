"""Shows other people's sentences as sentences, and still inert.

Only plain words are let through. Anything that the forge could act on, such as `@name`, `#1`, an
address or a tag, goes into a code span.
"""

import re

from bot.publish.quoting import cell, shorten

_PIECE = re.compile(r"(?P<open>[(\"]?)`(?P<code>[^`]+)`(?P<close>[,.;:?)\"]*)(?=\s|$)|\S+")
_PLAIN = re.compile(r"[(\"']?(?:e\.g|i\.e|\w+(?:['\u2019/-]\w+)*)[,.;:!?)\"'…]*|[\u2013\u2014]")


def prose(text: str, limit: int) -> str:
    """One line, fit for a heading, a list item or a table's cell."""
    line = shorten(" ".join(text.split()), limit)
    return " ".join(_shown(piece, limit) for piece in _PIECE.finditer(line))


def _shown(piece: re.Match[str], limit: int) -> str:
    if piece["code"]:
        return f"{piece['open']}{cell(piece['code'], limit)}{piece['close']}"
    word = piece[0]
    # A letter can be invisible too, and then the span shows its code point.
    is_plain = _PLAIN.fullmatch(word) and "_" not in word and cell(word, limit) == f"`{word}`"
    return word if is_plain else cell(word, limit)
