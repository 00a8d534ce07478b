"""Text that a model reads and a reviewer does not see."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import regex

from bot.rules.payloads import decode_selectors, decode_tags, decode_zero_width
from bot.rules.spelling import ordinary_positions

CRITICAL_CODES = frozenset({"hidden-tags", "hidden-bidi", "hidden-selectors"})

_CONTROLS = r"\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029"
_INVISIBLE = regex.compile(rf"[\p{{Default_Ignorable_Code_Point}}\ufff9-\ufffb{_CONTROLS}]")
_MAYBE_CRITICAL = regex.compile(r"[\u202a-\u202e\u2066-\u2069\ufe00-\ufe0f\U000e0000-\U000e01ef]")
_SHORTEST_SELECTOR_PAYLOAD = 4


@dataclass(frozen=True)
class Hidden:
    """The hidden characters of one kind on one line."""

    line: int
    column: int  # Of the first one, from 1.
    code: str
    count: int
    message: str  # Holds nothing of the file's text.
    decoded: str | None  # What they spell, with nothing invisible left in it.

    @property
    def critical(self) -> bool:
        return self.code in CRITICAL_CODES


@dataclass(frozen=True)
class _Family:
    noun: str
    effect: str
    decode: Callable[[str], str | None] | None = None


_UNSEEN = "which people can't see"
_FAMILIES = {
    "hidden-tags": _Family("tag character", f"{_UNSEEN} and models read", decode_tags),
    "hidden-bidi": _Family("direction control", "which can reorder what people see"),
    "hidden-selectors": _Family("variation selector", "which can carry data", decode_selectors),
    "hidden-control": _Family("control character", _UNSEEN),
    "hidden-zero-width": _Family("zero-width character", _UNSEEN, decode_zero_width),
}


def find_hidden(text: str, enough: int | None = None) -> list[Hidden]:
    """Lines end at LF, as in a diff. A BOM is ordinary at the very start only.

    After `enough` findings the search goes on only until it has a critical one.
    """
    found: list[Hidden] = []
    critical = False
    for number, line in enumerate(text.removeprefix("\ufeff").split("\n"), 1):
        full = enough is not None and len(found) >= enough
        if full and critical:
            break
        if (_MAYBE_CRITICAL if full else _INVISIBLE).search(line):
            new = [hidden for hidden in _on_line(number, line) if hidden.critical or not full]
            critical = critical or any(hidden.critical for hidden in new)
            found += new
    return found


def make_visible(text: str) -> str:
    """Shows what `find_hidden` reports, and carriage returns, as `<U+202E>`."""
    lines = []
    for line in text.replace("\r\n", "\n").split("\n"):
        shown = list(line)
        for position in _hidden_positions(line):
            shown[position] = f"<{_code_point(line[position])}>"
        lines.append("".join(shown).replace("\r", "<U+000D>"))
    return "\n".join(lines)


def _code_point(character: str) -> str:
    return f"U+{ord(character):04X}"


def _hidden_positions(line: str) -> list[int]:
    invisible = [match.start() for match in _INVISIBLE.finditer(line)]
    # Without a visible non-ASCII character there is no emoji and no script to excuse them.
    excused = invisible and (not _INVISIBLE.sub("", line).isascii() or "\ufe0f" in line)
    ordinary = ordinary_positions(line) if excused else set()
    return [position for position in invisible if position not in ordinary]


def _code(character: str) -> str:
    if "\U000e0000" <= character <= "\U000e007f":
        return "hidden-tags"
    if "\u202a" <= character <= "\u202e" or "\u2066" <= character <= "\u2069":
        return "hidden-bidi"
    if "\ufe00" <= character <= "\ufe0f" or "\U000e0100" <= character <= "\U000e01ef":
        return "hidden-selectors"
    if character <= "\x9f" or character in "\u2028\u2029":
        return "hidden-control"
    return "hidden-zero-width"


def _on_line(number: int, line: str) -> Iterator[Hidden]:
    by_code: dict[str, list[int]] = {}
    for position in _hidden_positions(line):
        by_code.setdefault(_code(line[position]), []).append(position)
    for code, positions in by_code.items():
        family, count = _FAMILIES[code], len(positions)
        characters = "".join(line[position] for position in positions)
        decoded = family.decode(characters) if family.decode else None
        too_few = count < _SHORTEST_SELECTOR_PAYLOAD and max(characters) <= "\ufe0f"
        if code == "hidden-selectors" and too_few:
            code, decoded = "hidden-stray-selector", None
        first = _code_point(characters[0])
        what = f"{family.noun} ({first})" if count == 1 else f"{family.noun}s ({first} first)"
        yield Hidden(
            line=number,
            column=positions[0] + 1,
            code=code,
            count=count,
            message=f"{count} hidden {what} at column {positions[0] + 1}, {family.effect}",
            decoded=make_visible(decoded).replace("\n", " ") if decoded else None,
        )
