"""Appends, removes and rewords rules in a file. Its other bytes, encoding and line ends stay."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from bot.base.decoding import decoded
from bot.base.errors import Failure
from bot.rules.model import Check, Document, Format, Rule, Scope, Section
from bot.rules.parse import parse
from bot.rules.rule_body import field_lines
from bot.rules.text import with_lf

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


def written(rule: Said, sources: str = "", number: str | None = None) -> str:
    """Write a rule in the team format or, with a number such as `R3`, in the numbered format."""
    if number:
        paths = [f"paths: {', '.join(rule.paths)}"] if rule.paths else []
        head, fields, gap = f"## {number}: {rule.title}", paths, "\n"
    else:
        # A formatter that wraps text joins lines that have no blank line between them.
        head, fields, gap = f"## {rule.title}", field_lines(rule.paths, rule.checks), "\n\n"
    if sources:
        fields.append(f"sources: {sources}")
    return f"{head}\n{gap.join(fields)}\n\n{rule.body}\n" if fields else f"{head}\n\n{rule.body}\n"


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


def valid(content: bytes, format: Format, path: str) -> Document:
    document = parse(content, format)
    if document.error:
        raise Unwritable(f"{path} is invalid ({document.error}). Mend it first.")
    return document


def append(content: bytes, format: Format, path: str, added: str, meant: Sequence[Said]) -> bytes:
    """Add written rules to the end, if they are then read as meant. Raises `Unwritable`."""
    before, file = valid(content, format, path), RuleText(content, path)
    gap = "\n" if file.lines and file.lines[-1].strip() else ""
    edited = file.replaced(len(file.lines), len(file.lines), gap + added)
    after = parse(edited, format)
    if after.error:
        raise Unwritable(f"With the new rules, {path} would be invalid: {after.error}.")
    kept, new = after.sections[: len(before.sections)], after.sections[len(before.sections) :]
    # A title comes back without its Markdown, so it is not compared.
    if kept != before.sections or [said_by(rule)[1:] for rule in new] != [m[1:] for m in meant]:
        raise Unwritable(
            f"A rule added to the end of {path} would not be read as one. "
            "Look there for a code fence or an HTML comment that is never closed."
        )
    return edited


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
