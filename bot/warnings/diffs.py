"""Compares two texts line by line, and says in which sections they differ.

The standard library does the comparing, and not git: the texts include single rules and decoded
files, which git does not hold, and a process for each would take more time than a check has.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import takewhile
from operator import eq
from typing import NamedTuple

from bot.base.decoding import to_text
from bot.publish import text as markup
from bot.rules.hidden import make_visible
from bot.rules.markdown import Markdown, span
from bot.rules.model import Invalid
from bot.rules.text import frontmatter_length
from bot.warnings.agent_settings import leaves_of

MAX_DEPTH = 24  # Twelve lists in one another. Deeper ones cost much, and no page needs them.
MAX_PIECE = 200  # Lines of both versions that difflib gets at once.
LOOK_AHEAD = 8  # Removed lines among which an added line's former version is sought.
FULL_WEIGHT = 12  # A line with more new words than this is only longer.
CONTEXT_WORDS = 5
FRONTMATTER = "frontmatter"

# Characters that take up room and show nothing. U+2800 is the empty Braille cell.
BLANKS = "\xa0\u1680\u2000-\u200a\u202f\u205f\u2800\u3000\U0001d159"
_HIDDEN_RUN = re.compile(r"(?:<U\+[0-9A-F]{4,5}>){4,}")
_PADDING = re.compile(rf"(?<=\S)[\s{BLANKS}]{{8,}}|[\s{BLANKS}]{{24,}}")
_SPACES = re.compile(r"(?<=\S) {2,}")
_MARKUP = re.compile(r"<|```|~~~|\][(:]")
_WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[^\W\u3040-\u9fff]+")  # Chinese has no spaces.
LINK = re.compile(r"""https?://[^\s<>()\[\]"'`]*[\w/]""")
_SHELLS = ("sh", "bash", "zsh", "shell", "console", "powershell")


class Edit(NamedTuple):
    """A line that is added, removed or replaced. The side that it lacks is empty."""

    old: str
    new: str
    section: str  # The heading's line. Empty above the first.
    weight: int  # Grows with the words that the other version lacks.


@dataclass(frozen=True)
class Diff:
    edits: tuple[Edit, ...] = ()  # In the file's order.
    sections: tuple[tuple[str, str], ...] = ()  # Verb and heading, the most changed first.
    commands: tuple[str, ...] = ()  # New lines in a shell's code block.
    links: tuple[str, ...] = ()  # New web addresses.


class _Line(NamedTuple):
    text: str
    section: str
    language: str | None  # Of the code block that it is in.
    words: frozenset[str]


@lru_cache(maxsize=8)
def text_of(data: bytes) -> str:
    return to_text(data).replace("\r\n", "\n")


def lines_of(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def hunks(old: Sequence[str], new: Sequence[str]) -> list[tuple[range, range]]:
    """List the runs of old lines with the new lines that replace them, counted from 0.

    difflib takes quadratic time or worse, so it gets only the short pieces between lines that
    clearly stay. A long piece that differs at all counts as replaced.
    """
    found, top, left = [], 0, 0
    for end, stop in [*_anchors(old, new), (len(old), len(new))]:
        was, now = old[top:end], new[left:stop]
        if was != now and len(was) + len(now) > MAX_PIECE:
            found.append((range(top, end), range(left, stop)))
        elif was != now:
            for tag, a, b, c, d in SequenceMatcher(None, was, now).get_opcodes():
                if tag != "equal":
                    found.append((range(top + a, top + b), range(left + c, left + d)))
        top, left = end + 1, stop + 1
    return found


def _anchors(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """Pair the most lines that keep their order, of those that each text has just once."""
    had, has = Counter(old), Counter(new)
    places = {line: n for n, line in enumerate(old) if had[line] == has[line] == 1}
    pairs = [(places[line], n) for n, line in enumerate(new) if line in places]
    ends: list[tuple[int, int]] = []  # By length: the earliest pair that ends such a run.
    before = {}
    for pair in pairs:
        length = bisect_left(ends, pair)
        before[pair] = ends[length - 1 : length]
        ends[length : length + 1] = [pair]
    run = ends[-1:]
    while run and before[run[-1]]:
        run += before[run[-1]]
    return run[::-1]


def visible(line: str, limit: int) -> str:
    shown = make_visible(_PADDING.sub("  ", line)[:2000])
    return markup.shorten(
        _HIDDEN_RUN.sub(lambda run: f"<{run[0].count('<')} hidden characters>", shown), limit
    )


def code_list(texts: Sequence[str], most: int, length: int = 100) -> str:
    return markup.listed([markup.span(visible(text, length), length) for text in texts], most)


@lru_cache(maxsize=4)
def page_of(text: str) -> Markdown | None:
    """Parse a text as the forge does, keeping its offsets. None: it is too intricate."""
    lines = text.replace("\r", "\n").split("\n")  # A lone CR ends a line for Markdown.
    top = frontmatter_length(lines)
    frontmatter = "\n".join(lines[1 : top - 1]) if top else ""
    # The forge shows frontmatter as a table, but only if it is valid.
    if _MARKUP.search(frontmatter) and any(
        keys for keys, _ in leaves_of(".yml", frontmatter) or ()
    ):
        lines[:top] = map(blanked, lines[:top])
    try:
        return Markdown("\n".join(lines), depth=MAX_DEPTH)
    except Invalid:
        return None


def blanked(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def compare(before: str, after: str, is_markdown: bool) -> Diff:
    old, new = _filled_lines(before, is_markdown), _filled_lines(after, is_markdown)
    runs = [
        ([old[n] for n in removed], [new[n] for n in added])
        for removed, added in hunks([line.text for line in old], [line.text for line in new])
    ]
    old_words = {word for removed, _ in runs for line in removed for word in line.words}
    new_words = {word for _, added in runs for line in added for word in line.words}
    kept = old_words & new_words
    edits = [_edit(was, now, kept) for run in runs for was, now in _paired(*run)]

    weights: Counter[str] = Counter()
    for edit in edits:
        weights[edit.section] += edit.weight
    had, has = {line.section for line in old}, {line.section for line in new}
    sections = [
        ("removed" if heading not in has else "changed" if heading in had else "added", heading)
        for heading, weight in weights.most_common()
        if weight and heading not in ("", FRONTMATTER)
    ]
    commands = _only_new(_commands(old), _commands(new))
    links = _only_new(LINK.findall(before), LINK.findall(after)) if is_markdown else ()
    return Diff(tuple(edits), tuple(sections), commands, links)


def _filled_lines(text: str, is_markdown: bool) -> list[_Line]:
    lines, page = text.replace("\r", "\n").split("\n"), page_of(text) if is_markdown else None
    tokens, top = (page.tokens, frontmatter_length(lines)) if page else ([], 0)
    starts = (span(t).start for t in tokens if t.type == "heading_open" and t.level == 0)
    headings = {0: FRONTMATTER, top: ""} | {
        n: " ".join(lines[n].split()) for n in starts if n >= top
    }
    languages = {n: t.info.strip() for t in tokens if t.type == "fence" for n in span(t)}
    found, section = [], ""
    for number, line in enumerate(lines):
        section = headings.get(number, section)
        if line.strip():
            words = frozenset(_WORD.findall(line))
            # In prose, only a reformatted table or list changes the spaces between words.
            is_prose = is_markdown and number >= top and number not in languages
            line = _SPACES.sub(" ", line) if is_prose else line
            found.append(_Line(line.rstrip(), section, languages.get(number), words))
    return found


def _paired(old: list[_Line], new: list[_Line]) -> Iterator[tuple[_Line | None, _Line | None]]:
    """Put each added line beside the removed line that shares half its words, if there is one."""
    passed = 0
    for line in new:
        for place, former in enumerate(old[passed : passed + LOOK_AHEAD], passed):
            is_alike = 4 * len(line.words & former.words) > len(line.words) + len(former.words)
            if is_alike or len(old) == len(new) == 1:
                yield from ((gone, None) for gone in old[passed:place])
                yield former, line
                passed = place + 1
                break
        else:
            yield None, line
    yield from ((gone, None) for gone in old[passed:])


def _edit(was: _Line | None, now: _Line | None, kept: set[str]) -> Edit:
    """`kept` are the words that both removed and added lines have, as when text only moves."""
    line = now or was
    assert line
    if was and now:
        # To change what a line says is more than to add as many words.
        weight = 3 * len(was.words ^ now.words)
    else:
        weight = 0 if line.text == line.section else len(line.words - kept)
    weight = min(weight, FULL_WEIGHT if line.language is None else FULL_WEIGHT // 4)
    return Edit(was.text if was else "", now.text if now else "", line.section, weight)


def _commands(lines: Sequence[_Line]) -> list[str]:
    in_shell = (line.text.strip() for line in lines if line.language in _SHELLS)
    return [text for text in in_shell if not text.startswith(("#", "```", "~~~"))]


def _only_new(old: Sequence[str], new: Sequence[str]) -> tuple[str, ...]:
    known = set(old)
    return tuple(each for each in dict.fromkeys(new) if each not in known)


def differing_parts(old: str, new: str) -> tuple[str, str]:
    """Leave out of two long texts most of the words with which both start or end."""
    sides = [old.split(), new.split()]
    start = sum(takewhile(bool, map(eq, *sides)))
    end = sum(takewhile(bool, map(eq, *(reversed(words[start:]) for words in sides))))
    start, end = max(start - CONTEXT_WORDS, 0), max(end - CONTEXT_WORDS, 0)
    lead, tail = "… " if start else "", " …" if end else ""
    was, now = (lead + " ".join(words[start : len(words) - end]) + tail for words in sides)
    return was, now
