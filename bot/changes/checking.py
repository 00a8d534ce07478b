"""Runs the rules' checks on a diff, alike for pull requests, agents and the command. No I/O."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from bot.base.redaction import redact
from bot.changes.unified import DiffLine, FileDiff, Hunk
from bot.rules.agent_files import kind_of
from bot.rules.checks import Checker, Match
from bot.rules.code_patterns import language_of
from bot.rules.layout import classify
from bot.rules.model import Rule, Scope
from bot.rules.native import is_named_for_us


class Breach(NamedTuple):
    rule: Rule
    path: str
    line: int
    code: str  # The line itself. It may hold a credential, so it is never shown or stored.
    text: str
    by: Literal["check", "model"]


class Checked(NamedTuple):
    breaches: list[Breach]
    unread: dict[str, Rule]  # Files whose lines the diff lacks, each with a rule to check there.


def check_diff(
    rules: Sequence[Rule], scope: Scope, files: Iterable[FileDiff], texts: Mapping[str, str]
) -> Checked:
    """Check the added lines. `texts` has the new text of whole files, where that is known."""
    checker, found, unread = Checker(rules), list[Breach](), {}
    for file in files:
        applying = checker.rules_for(file.path)
        if file.is_deleted or classify(file.path, scope) or not applying:
            continue
        if file.unread:
            unread[file.path] = max(applying, key=lambda rule: rule.locked)
            continue
        for rule, check, line, code in _matches(checker, scope, file, texts.get(file.path)):
            text = f"{rule.body}\n\nThe line matches `{check.pattern}`, which this rule forbids."
            found.append(Breach(rule, file.path, line, code, redact(text.strip()), "check"))
    wording = [text for rule in rules for text in (rule.title, rule.body)]
    return Checked(without_generated(found, wording), unread)


def _matches(checker: Checker, scope: Scope, file: FileDiff, text: str | None) -> Iterator[Match]:
    lines = (line for hunk in file.hunks for line in hunk.lines if line.sign != "-")
    new = {line.number: line.text for line in lines} if text is None else text
    added = {line.number for line in file.added}
    if not (file.old_path and text):
        yield from checker.run(file.path, new, added)
        return
    # To a check that did not run under the file's old name, every line is new.
    ran_before = [] if classify(file.old_path, scope) else checker.rules_for(file.old_path)
    is_same_language = language_of(file.old_path) == language_of(file.path)
    for match in checker.run(file.path, text, range(1, text.count("\n") + 2)):
        could_match = match.check.kind == "forbid" or is_same_language
        if match.line in added or not (could_match and match.rule in ran_before):
            yield match


def may_be_generated(path: str) -> bool:
    """Is it one of the agents' files, into which the bot writes?"""
    return kind_of(path) is not None or is_named_for_us(path)


def without_generated(breaches: Iterable[Breach], generated: Collection[str]) -> list[Breach]:
    """Drop what the bot itself writes. Only its words tell, since anybody can type a marker."""
    lines = {line.strip("# \t\r") for text in generated for line in text.split("\n")}
    return [b for b in breaches if not (b.code.strip("# \t") in lines and may_be_generated(b.path))]


def as_new_file(path: str, text: str) -> FileDiff:
    lines = enumerate(text.removesuffix("\n").split("\n"), 1)
    return FileDiff(path, hunks=[Hunk("", tuple(DiffLine("+", n, line) for n, line in lines))])
