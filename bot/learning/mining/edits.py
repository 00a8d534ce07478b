"""Reads the edit that a remark proposes: a suggestion block, a diff, or `s/old/new/`."""

import re
from collections import Counter
from typing import NamedTuple

from bot.learning.mining.markup import Parts

MAX_REPLACED = 12  # Lines.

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
            return _suggested(diff_hunk, content.removesuffix("\n"))
        if language == "diff":
            return _compare(_side(content, "-"), _side(content, "+"))
    found = "s/" in parts.prose and _SUBSTITUTION.search(parts.prose)
    if not found and (">" in parts.prose or "→" in parts.prose):
        found = _ARROW.search(parts.prose)
    return _compare(found[1], found[2]) if found else None


def _side(diff: str, sign: str) -> str:
    lines = diff.splitlines()
    return "\n".join(line[1:] for line in lines if line[:1] == sign and line[:3] != sign * 3)


def _suggested(diff_hunk: str, suggestion: str) -> Edit:
    """The forge gives only the last replaced line, so take the tail most like the suggestion."""
    written = TOKEN.findall(" ".join(suggestion.split()))
    wanted = set(written)
    lines: list[str] = []
    tokens: list[str] = []
    best, least = ("", tokens), float("inf")
    for line in diff_hunk.splitlines()[: -MAX_REPLACED - 1 : -1]:
        if line[:1] in "-@\\":
            continue
        lines, tokens = [line[1:], *lines], TOKEN.findall(line[1:].lstrip()) + tokens
        if len((seen := set(tokens)) - wanted) >= least:
            break
        if (distance := len(seen ^ wanted)) < least:
            best, least = ("\n".join(lines), tokens), distance
    return Edit(best[0], suggestion, *_changes(best[1], written))


def _compare(old: str, new: str) -> Edit:
    return Edit(old, new, *_changes(TOKEN.findall(old), TOKEN.findall(new)))


def _changes(old: list[str], new: list[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The tokens that became fewer, and those that became more."""
    surplus = Counter(new)
    for token in old:
        surplus[token] = surplus.get(token, 0) - 1
    changed = [(token, count) for token, count in surplus.items() if count]
    return (
        tuple([token for token, count in changed if count < 0]),
        tuple([token for token, count in changed if count > 0]),
    )
