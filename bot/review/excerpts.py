"""Short, readable and inert pieces of other people's text."""

import re
import textwrap
from collections.abc import Iterator
from itertools import groupby, takewhile
from operator import eq
from typing import NamedTuple

from bot.publish.quoting import fenced, shorten, span
from bot.review.lines import edits, lines_of
from bot.rules.hidden import make_visible
from bot.wording import count

WIDTH = 102  # The forge does not wrap code, and what needs scrolling is not read.
LINE_LENGTH = 3 * WIDTH
DIFF_LINES = 12

_HIDDEN_RUN = re.compile(r"(?:<U\+[0-9A-F]{4,5}>){4,}")
_PADDING = re.compile(r"(?<=\S)\s{8,}|\s{24,}")
_HEADING = re.compile(r"#{1,6} ")
_PIECE = re.compile(r'"[^"]*"[,.;:]?|\S+')
_PLAIN_WORD = re.compile(r"\(?(?:[A-Za-z0-9']+(?:-[A-Za-z0-9]+|,[0-9]{3})*)[,.;:?)]*")


class _Line(NamedTuple):
    sign: str
    text: str
    heading: str


def visible(line: str, limit: int = LINE_LENGTH) -> str:
    shown = make_visible(_PADDING.sub("  ", line)[:2000])
    return shorten(
        _HIDDEN_RUN.sub(lambda run: f"<{run[0].count('<')} hidden characters>", shown), limit
    )


def sentence(message: str) -> str:
    """A message that may hold pieces of a file. All but plain words become code."""
    words = []
    pieces = _PIECE.findall(shorten(message, 500))
    for is_plain, run in groupby(pieces, key=lambda piece: bool(_PLAIN_WORD.fullmatch(piece))):
        text = " ".join(run)
        bare = text.rstrip(",.;:") or text
        unquoted = bare[1:-1] if re.fullmatch(r'"[^"]+"', bare) else bare
        words.append(text if is_plain else span(unquoted) + text[len(bare) :])
    return " ".join(words)


def short_diff(before: str, after: str, has_headings: bool = False) -> str | None:
    """With `has_headings`, each edit stands below the heading of its section."""
    lines = [each for each in _signed_lines(before, after, has_headings) if each.text.strip()]
    if not lines:
        return None
    # A long removal must not push what is added out of sight.
    added = sum(line.sign == "+" for line in lines)
    room = {"-": max(DIFF_LINES // 3, DIFF_LINES - added)}
    room["+"] = DIFF_LINES - min(room["-"], len(lines) - added)
    rows, left_out, section = [], 0, ""
    for sign, text, heading in lines:
        room[sign] -= 1
        if room[sign] < 0:
            left_out += 1
            continue
        if heading and heading != section:
            rows.append(f"  {visible(section := heading, WIDTH)}")
        rows += [f"{sign} {row}" for row in textwrap.wrap(visible(text), WIDTH)]
    if left_out:
        rows.append(f"  … and {count(left_out, 'more changed line')}")
    return fenced("\n".join(rows), limit=6000, language="diff")


def _signed_lines(before: str, after: str, has_headings: bool) -> Iterator[_Line]:
    old, new = lines_of(before), lines_of(after)
    heading, passed = "", 0
    for edit in edits(old, new):
        removed, added = [old[i] for i in edit.old], [new[i] for i in edit.new]
        if has_headings:
            heading = next(filter(_HEADING.match, reversed(new[passed : edit.new.start])), heading)
            passed = edit.new.stop
            if _HEADING.match(next(filter(str.strip, [*removed, *added]), "")):
                heading = ""  # The edit is a section of its own.
        if len(removed) == len(added) == 1:
            shared = sum(takewhile(bool, map(eq, removed[0], added[0])))
            if shared > WIDTH:
                removed, added = ([f"…{side[0][shared - 40 :]}"] for side in (removed, added))
        yield from (_Line("-", line, heading) for line in removed)
        yield from (_Line("+", line, heading) for line in added)
