"""Appends, removes and rewords rules in a file. Its other bytes, encoding and line ends stay."""

import itertools
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from bot.base.decoding import decoded
from bot.base.errors import Failure
from bot.base.wording import count
from bot.proposals.model import MAX_RULES, Draft, in_order
from bot.rules import numbered_format, team_format
from bot.rules.model import Check, Document, Format, Rule, Scope, Section
from bot.rules.parse import parse
from bot.rules.rule_body import field_lines
from bot.rules.text import with_lf

MAX_SOURCES = 8

_NUMBER = re.compile(r"(?<=^## R)\d+", re.M)
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


class Unwritable(Failure):
    """The rule file must be mended before anything can be added; trying again will not help."""


class Said(NamedTuple):
    """All that a rule tells agents and the review."""

    title: str
    body: str
    paths: tuple[str, ...] = ()
    checks: tuple[Check, ...] = ()


def said_by(rule: Section | Rule) -> Said:
    return Said(rule.title, rule.body, rule.paths, rule.checks)


@dataclass(frozen=True)
class Target:
    """The file that gets new rules."""

    path: str  # Where the bytes are, after any symbolic link.
    content: bytes = b""
    blob: str | None = None  # None when the file is new.
    next_number: int | None = None  # None in the team format.

    @property
    def format(self) -> Format:
        return "numbered" if self.next_number else "team"

    def sections(self) -> tuple[Section, ...]:
        document = parse(self.content, self.format)
        if document.error:
            raise Unwritable(f"{self.path} is invalid ({document.error}). Mend it first.")
        return document.sections


class RuleText:
    """A rule file's lines, each with its own line end."""

    def __init__(self, content: bytes, path: str = "the file") -> None:
        text, self._encoding, _ = decoded(content)
        self._content, self._path = content, path
        self.lines: list[str] = _LINE.findall(text)
        line_end = re.search(r"\r\n?|\n", text)
        self._newline = line_end[0] if line_end else "\n"

    def replaced(self, start: int, end: int, new: str) -> bytes:
        """Put a text with LF line ends in the place of some lines. Raises `Unwritable`."""
        before, after = "".join(self.lines[:start]), "".join(self.lines[end:])
        if new and before and before[-1] not in "\r\n":
            new = f"\n{new}"
        try:
            old = "".join(self.lines).encode(self._encoding)
            byte_order_mark = self._content[: len(self._content) - len(old)]
            text = before + new.replace("\n", self._newline) + after
            return byte_order_mark + (text or self._newline).encode(self._encoding)
        except UnicodeError:
            raise Unwritable(
                f"{self._path} is saved as {self._encoding}, which cannot hold the new text. "
                "Save the file as UTF-8."
            ) from None

    def end_of_text(self, end: int) -> int:
        """Move back from `end` over blank lines."""
        return next((n for n in range(end, 0, -1) if self.lines[n - 1].strip()), 0)


def room_in(target: Target) -> int:
    """How many rules one proposal may add."""
    limit = numbered_format.MAX_RULES if target.next_number else team_format.MAX_RULES
    room = limit - len(target.sections())
    if room <= 0:
        raise Unwritable(f"{target.path} is full: its format allows {limit:,} rules.")
    return min(room, MAX_RULES)


def is_writable(rule: Draft) -> bool:
    """Does it come back from a file unchanged, and without hidden text?"""
    document = parse(_written(rule, "team").encode(), "team")
    hidden = any(warning.code.startswith("hidden") for warning in document.warnings)
    return not hidden and _are_as_meant(document.sections, [_said(rule)])


def append_rules(target: Target, rules: Sequence[Draft]) -> bytes:
    added = "\n".join(_written(rule, target.format) for rule in rules)
    return _append(target, added, list(map(_said, rules)))


def carry_over(added: str, target: Target) -> bytes:
    """Append rules that the bot has written before."""
    return _append(target, added, list(map(said_by, parse(added.encode(), target.format).sections)))


def _append(target: Target, added: str, meant: Sequence[Said]) -> bytes:
    """Add rules to the end, under free numbers, if they are then read as meant."""
    path, before, file = target.path, target.sections(), RuleText(target.content, target.path)
    if target.next_number:
        numbers = itertools.count(target.next_number)
        added = _NUMBER.sub(lambda _: str(next(numbers)), added)
    gap = "\n" if file.lines and file.lines[-1].strip() else ""
    edited = file.replaced(len(file.lines), len(file.lines), gap + added)
    after = parse(edited, target.format)
    if after.error:
        raise Unwritable(f"With the new rules, {path} would be invalid: {after.error}.")
    kept, new = after.sections[: len(before)], after.sections[len(before) :]
    if kept != before or not _are_as_meant(new, meant):
        raise Unwritable(
            f"A rule added to the end of {path} would not be read as one. "
            "Look there for a code fence or an HTML comment that is never closed."
        )
    return edited


def _are_as_meant(read: Sequence[Section], meant: Sequence[Said]) -> bool:
    # A title comes back without its Markdown, so it is not compared.
    return [said_by(each)[1:] for each in read] == [each[1:] for each in meant]


def _said(rule: Draft) -> Said:
    return Said(rule.title, rule.text, rule.paths, (rule.proof.check,) if rule.proof else ())


def _written(rule: Draft, format: Format) -> str:
    """A numbered rule gets its number when it is appended."""
    if format == "numbered":
        paths = [f"paths: {', '.join(rule.paths)}"] if rule.paths else []
        head, fields, gap = f"## R0: {rule.title}", paths, "\n"
    else:
        # A formatter that wraps text joins lines that have no blank line between them.
        head, fields, gap = f"## {rule.title}", field_lines(rule.paths, _said(rule).checks), "\n\n"
    return f"{head}\n{gap.join([*fields, f'sources: {_sources(rule)}'])}\n\n{rule.text}\n"


def _sources(rule: Draft) -> str:
    """For people; the id at its end also tells the bot which rule this is after any rewording."""
    named = [f"PR {each.repo}#{each.pull}" for each in in_order(rule.pulls[:MAX_SOURCES])]
    if more := len(rule.pulls[MAX_SOURCES:]):
        named.append(count(more, "more pull request"))
    if rule.sessions:
        named.append(count(rule.sessions, "agent session"))
    return f"{', '.join(named)} (learned rule {rule.id})"


def added_rules(content: bytes, format: Format, ids: Collection[str]) -> str:
    """Give back, as they were written, the rules whose `sources:` name one of these ids."""
    sections, lines = parse(content, format).sections, RuleText(content).lines
    ends = [*(section.line - 1 for section in sections[1:]), len(lines)]
    return "\n".join(
        with_lf("".join(lines[section.line - 1 : end])).rstrip("\n") + "\n"
        for section, end in zip(sections, ends, strict=False)
        if any(rule_id in section.sources for rule_id in ids)
    )


def edit(
    content: bytes, format: Format, scope: Scope, rule: Rule, text: str | None
) -> tuple[bytes, bool] | None:
    """Give a rule a new text, or with None remove it. Also tell if the file still says anything.

    None unless the rule is there as it was judged, and all else would be read as before.
    """
    before, file = parse(content, format, "rules", scope), RuleText(content)
    said = list(map(said_by, before.sections))
    places = [n for n, each in enumerate(said) if each == said_by(rule)]
    if not places:
        return None
    place = places[-1]
    starts = [*(section.line - 1 for section in before.sections), len(file.lines)]
    start, end = starts[place : place + 2]
    if text is None:
        del said[place]
        start, new = file.end_of_text(start) if end == len(file.lines) else start, ""
    else:
        said[place] = said[place]._replace(body=text)
        end = file.end_of_text(end)
        start = end - (rule.body.count("\n") + 1 if rule.body else 0)
        new = f"{text}\n" if rule.body else f"\n{text}\n"
    try:
        edited = file.replaced(start, end, new)
    except Unwritable:
        return None
    after = parse(edited, format, "rules", scope)
    is_as_meant = list(map(said_by, after.sections)) == said and _frame(after) == _frame(before)
    return (edited, bool(said or after.preamble)) if is_as_meant else None


def _frame(document: Document) -> object:
    return document.error, document.preamble, document.selector, document.public
