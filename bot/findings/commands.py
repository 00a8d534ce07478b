"""Finds `/rulekeeper F2 rejected: REASON` in a comment, as people type it. No I/O."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from markdown_it import MarkdownIt

from bot.findings.model import Verdict

MAX_COMMENT_CHARACTERS = 65_536
MAX_REASON_CHARACTERS = 1000

_VERDICTS: dict[str, Verdict] = {"accept": "accepted", "reject": "rejected", "waive": "waived"}
_FLAGS = re.IGNORECASE | re.ASCII
_MENTION = re.compile(r"/rulekeeper[ \t\xa0]+(?=F[0-9])", _FLAGS)
_START = re.compile(rf"[ \t]*(?:(?:[-*+]|[0-9]+[.)])[ \t]+)?{_MENTION.pattern}", _FLAGS)
_NUMBERS = re.compile(r"F[0-9]{1,9}\b(?:(?:[, ]+(?:and )?)F[0-9]{1,9}\b)*", _FLAGS)
_VERDICT = re.compile(
    r"[:,\u2013\u2014 -]*(accept|reject|waive)(?:e?d)?(?: ?[:,.;!\u2013\u2014]| -+ | |$)(.*)",
    _FLAGS,
)
# Put into each likely line, to learn where in the document Markdown places it.
_PIN = "\ue000"
_PINNED = re.compile(rf"{_PIN}([0-9]+){_PIN}")
_QUOTING_TAG = re.compile(r"<(/?)(?:blockquote|pre|code)[\s>]", _FLAGS)
_MARKDOWN = MarkdownIt("commonmark")


@dataclass(frozen=True)
class Command:
    numbers: tuple[int, ...]
    verdict: Verdict | None  # None when the line names findings, but no decision that we know.
    reason: str = ""
    under_quote: bool = False  # Typed right below a quote, which Markdown makes it a part of.


def mentions_finding(body: str) -> bool:
    return bool(_MENTION.search(body))


def parse_commands(body: str) -> list[Command]:
    """The commands that start a line outside quotes and code, in order."""
    if not mentions_finding(body):
        return []
    lines = re.split(r"\r\n?|\n", body[:MAX_COMMENT_CHARACTERS].replace(_PIN, ""))
    starts = {n: start.end() for n, line in enumerate(lines) if (start := _START.match(line))}
    pinned = [
        f"{line[: starts[n]]}{_PIN}{n}{_PIN}{line[starts[n] :]}" if n in starts else line
        for n, line in enumerate(lines)
    ]
    commands = []
    for n, under_quote in _prose_lines("\n".join(pinned)):
        words = " ".join(lines[n][starts[n] :].split())
        if words.endswith(":") and n + 1 < len(lines) and n + 1 not in starts:
            words += f" {lines[n + 1].strip()}"
        if command := _read(words, under_quote):
            commands.append(command)
    return commands


def _prose_lines(text: str) -> Iterator[tuple[int, bool]]:
    """The pinned lines outside code and HTML quotes, and whether each is in a Markdown quote."""
    pinned = {int(n) for n in _PINNED.findall(text)}
    quotes = tags = 0
    for block in _MARKDOWN.parse(text):
        for token in block.children or [block]:
            if token.tag == "blockquote":
                quotes += token.nesting
            elif token.type in ("html_block", "html_inline"):
                for closes in _QUOTING_TAG.findall(token.content):
                    tags = max(0, tags + (-1 if closes else 1))
            elif token.type == "text" and not tags:
                # A character reference can spell a pin that we did not put there.
                found = (int(n) for n in _PINNED.findall(token.content) if len(n) < 9)
                yield from ((n, quotes > 0) for n in found if n in pinned)


def _read(words: str, under_quote: bool) -> Command | None:
    named = _NUMBERS.match(words)
    if named is None:
        return None
    numbers = tuple(int(number) for number in re.findall("[0-9]+", named[0]))
    decided = _VERDICT.match(words, named.end())
    if decided is None:
        return Command(numbers, None, under_quote=under_quote)
    reason = decided[2].strip()[:MAX_REASON_CHARACTERS]
    return Command(numbers, _VERDICTS[decided[1].lower()], reason, under_quote)
