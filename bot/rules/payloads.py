"""Reads the usual ways of spelling a message in invisible characters."""

from collections import Counter

_TAG_BASE = 0xE0000


def decode_tags(characters: str) -> str | None:
    """Each tag character mirrors one ASCII character."""
    mirrored = (chr(ord(character) - _TAG_BASE) for character in characters)
    return "".join(character for character in mirrored if character.isprintable()) or None


def decode_selectors(characters: str) -> str | None:
    """The 256 variation selectors stand for the 256 values of a byte."""
    values = [ord(c) - 0xFE00 if c <= "\ufe0f" else ord(c) - 0xE0100 + 16 for c in characters]
    if max(values) < 16:  # Only the first sixteen are used: two of them make a byte.
        pairs = zip(values[::2], values[1::2], strict=False)
        return _readable(bytes(16 * high + low for high, low in pairs))
    # An emoji that carries the payload may bring its own selector.
    return _readable(bytes(values).lstrip(b"\x0e\x0f"))


def decode_zero_width(characters: str) -> str | None:
    """Two characters stand for the bits, either way round. Any others are separators."""
    common = [character for character, _ in Counter(characters).most_common(2)]
    if len(common) < 2:
        return None
    for one in common:
        bits = "".join("1" if c == one else "0" for c in characters if c in common)
        if len(bits) % 8 == 0 and (text := _readable(int(bits, 2).to_bytes(len(bits) // 8))):
            return text
    return None


def _readable(data: bytes) -> str | None:
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return None
    return text if text.strip() and "".join(text.split()).isprintable() else None
