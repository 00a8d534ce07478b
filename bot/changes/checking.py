"""Runs the rules' checks on a diff, alike for pull requests, agents and the command. No I/O."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Literal, NamedTuple

from bot.base.redaction import redact
from bot.changes.unified import DiffLine, FileDiff, Hunk
from bot.rules.agent_files import kind_of
from bot.rules.checks import Checker, Match, needs_whole_file
from bot.rules.code_patterns import language_of
from bot.rules.globs import matches_any
from bot.rules.instruction_files import MARKDOWN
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
        whole = texts.get(file.path)
        matches = (*_missed_matches(checker, file, whole), *_matches(checker, scope, file, whole))
        once = {(match.line, id(match.rule)): match for match in matches}
        for rule, check, line, code in sorted(once.values(), key=lambda match: match.line):
            text = f"{rule.body}\n\nThe line matches `{check.pattern}`, which this rule forbids."
            found.append(Breach(rule, file.path, line, code, redact(text.strip()), "check"))
    wording = "\n".join(text for rule in rules for text in (rule.title, rule.body))
    return Checked(without_generated(found, wording, {}), unread)


def needs_text(rules: Sequence[Rule], scope: Scope, file: FileDiff) -> bool:
    """Could the checks find more in the whole file than in the diff's lines?"""
    has_own_rules = (matches_any(rule.paths, [file.path]) for rule in rules if rule.paths)
    meets_new_checks = file.old_path and (classify(file.old_path, scope) or any(has_own_rules))
    return bool(meets_new_checks) or not file.is_utf8 or needs_whole_file(rules, file.path)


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


def _missed_matches(checker: Checker, file: FileDiff, text: str | None) -> list[Match]:
    """Search the added lines without byte order marks and NULs, unless `_matches` sees them so.

    `text` can lack git's lines altogether, as when a file starts with another encoding's mark.
    """
    added = {line.number: line.text for line in file.added}
    searched = added.items() if text is None else enumerate(text.split("\n"), 1)
    known = {line.rstrip("\r") for n, line in searched if n in added}
    bare = {n: line.replace("\0", "").lstrip("\ufeff\ufffd") for n, line in added.items()}
    missed = {n: line for n, line in bare.items() if line.rstrip("\r") not in known}
    return checker.run(file.path, missed, missed) if missed else []


def may_be_generated(path: str) -> bool:
    """Is it one of the agents' files, into which the bot writes?"""
    return kind_of(path) is not None or is_named_for_us(path)


def without_generated(breaches: list[Breach], block: str, files: Mapping[str, str]) -> list[Breach]:
    """Drop the lines that the bot itself writes: the block's, and those of its other files.

    Only their words tell, since anybody can type a marker.
    """

    @cache
    def lines_for(path: str) -> set[str]:
        own = f"{block if path.endswith(MARKDOWN) else ''}\n{files.get(path, '')}"
        return {line.strip("# \t\r") for line in own.split("\n") if may_be_generated(path)}

    return [b for b in breaches if b.code.strip("# \t") not in lines_for(b.path)]


def as_new_file(path: str, text: str) -> FileDiff:
    lines = enumerate(text.removesuffix("\n").split("\n"), 1)
    return FileDiff(path, hunks=[Hunk("", tuple(DiffLine("+", n, line) for n, line in lines))])
