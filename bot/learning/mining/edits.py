"""Reads the edit that a remark proposes: a suggestion block, a diff, or `s/old/new/`."""

import re
from typing import NamedTuple

from bot.learning.mining.markup import Parts

TOKEN = re.compile(r"\w+|::|->|=>|\+\+|[=!]==?|//+|[^\w\s]")
_SUBSTITUTION = re.compile(r"\bs/([^/\n]+)/([^/\n]*)/")
_ARROW = re.compile(r'["`]([^"`\n]+)["`] ?(?:-+>|=>|→) ?["`]([^"`\n]+)["`]')


class Edit(NamedTuple):
    old: str
    new: str
    removed: tuple[str, ...]
    added: tuple[str, ...]


def proposed_edit(parts: Parts, diff_hunk: str) -> Edit | None:
    for language, content in parts.blocks:
        if language == "suggestion" and diff_hunk:
            return _compare(_replaced_lines(diff_hunk, content), content.removesuffix("\n"))
        if language == "diff":
            return _compare(_side(content, "-"), _side(content, "+"))
    found = "s/" in parts.prose and _SUBSTITUTION.search(parts.prose)
    if not found and (">" in parts.prose or "→" in parts.prose):
        found = _ARROW.search(parts.prose)
    return _compare(found[1], found[2]) if found else None


def _side(diff: str, sign: str) -> str:
    lines = diff.splitlines()
    return "\n".join(line[1:] for line in lines if line[:1] == sign and line[:3] != sign * 3)


def _replaced_lines(diff_hunk: str, suggestion: str) -> str:
    """The forge gives only the last replaced line, so take the tail most like the suggestion."""
    lines = [line[1:] for line in diff_hunk.splitlines()[-12:] if line[:1] not in "-@\\"]
    wanted = set(TOKEN.findall(suggestion))
    seen: set[str] = set()
    best, least = 1, float("inf")
    for count, line in enumerate(reversed(lines), 1):
        seen.update(TOKEN.findall(line))
        if len(seen - wanted) >= least:
            break
        if (distance := len(seen ^ wanted)) < least:
            best, least = count, distance
    return "\n".join(lines[-best:])


def _compare(old: str, new: str) -> Edit:
    surplus: dict[str, int] = {}
    for token in TOKEN.findall(new):
        surplus[token] = surplus.get(token, 0) + 1
    for token in TOKEN.findall(old):
        surplus[token] = surplus.get(token, 0) - 1
    removed = tuple(token for token, count in surplus.items() if count < 0)
    added = tuple(token for token, count in surplus.items() if count > 0)
    return Edit(old, new, removed, added)
