"""Decides what to say about a pull request, however it is merged. No I/O."""

import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from bot.agentfiles.codex import ends_of
from bot.agentfiles.in_use import OVERRIDE, read_codex_settings
from bot.base.decoding import decoded
from bot.rulebook.model import CachedRepo
from bot.rules.agent_files import Role
from bot.rules.text import quoted
from bot.warnings.diffs import lines_of, text_of
from bot.warnings.file_changes import file_change, is_prose
from bot.warnings.generated import block_problems, correct_block, wanted_as
from bot.warnings.hidden_text import characters_in, hidden_text
from bot.warnings.model import (
    Change,
    CheckReport,
    Concern,
    Fault,
    FileChange,
    HiddenText,
    PullChanges,
)
from bot.warnings.rule_changes import problems, reused_numbers, rule_changes
from bot.warnings.survey import Reach

Located = TypeVar("Located", Change, Concern)

BY_REBASE = (
    "**This is what a merge by rebase would land, and the diff does not show it.** A rebase "
    "replays each commit, but drops merge commits and commits that the base branch has had. "
    "To land what the diff shows, squash the branch's commits and push it again."
)
CONFLICT = "**It conflicts with its base branch.** This shows the result if its own lines win."

_HIDDEN_LETTER = re.compile(rb"\xf3\xa0[\x80-\x87][\x80-\xbf]")  # A tag or selector, in UTF-8.
_BY_CHANCE = 3  # A megabyte of random bytes hardly ever has more of them.
_MAY_HIDE = {Fault.HIDDEN, Fault.UNREAD}


def judge(
    outcomes: Sequence[PullChanges], org: CachedRepo | None, wanted: Collection[str]
) -> tuple[CheckReport, PullChanges]:
    """Report on the worst outcome, and return its changes too. The rest is as for `inspect`."""
    inspected = [(inspect(outcome, org, wanted), outcome) for outcome in outcomes]
    if not outcomes[0].is_rebase:
        # A conflict that a merge commit resolved is ordinary, and stops a rebase.
        inspected[1:] = [
            (report, outcome)
            for report, outcome in inspected[1:]
            if not outcome.has_conflict or _MAY_HIDE.intersection(report.faults)
        ]
    report, shown = max(inspected, key=lambda each: (each[0].fails, not each[0].is_empty))
    others = (outcome for _, outcome in inspected if outcome is not shown)
    differences = [concern for other in others for concern in _only_in(other, shown)]
    concerns = (*report.concerns, *dict.fromkeys(differences))
    caveat = BY_REBASE if shown.is_rebase else CONFLICT if shown.has_conflict else None
    return replace(report, concerns=concerns, caveat=caveat), shown


def _only_in(other: PullChanges, shown: PullChanges) -> list[Concern]:
    """Name the files that another way of merging leaves with other lines."""
    results = {file.path: file.after for file in shown.files}
    concerns = []
    for file in other.files:
        mine, theirs = (
            dict.fromkeys(filter(str.strip, lines_of(text_of(data or b""))))
            for data in (results.get(file.path, file.before), file.after)
        )
        for verb, one, lacking in (("add", theirs, mine), ("remove", mine, theirs)):
            if line := next((line for line in one if line not in lacking), None):
                message = f"merged in another way, it would {verb} {quoted(line)}"
                concerns.append(Concern(file.path, None, message))
                break
    return concerns


def inspect(pull: PullChanges, org: CachedRepo | None, wanted: Collection[str]) -> CheckReport:
    """Judge a pull request. Arguments and result can be pickled.

    `org` is the `.rules` that the comment's readers may know of. `wanted` is from `wanted_hashes`.
    """
    rules = list(rule_changes(pull, org))
    explained = {change.path for change in rules}
    rules = [rule if rule.verb == "removed" else _at_head(rule, pull) for rule in rules]
    invalid = [_at_head(each, pull) if each.line else each for each in problems(pull)]
    concerns = [*(_locked(rule) for rule in rules if rule.overrides_lock), *invalid]
    concerns += reused_numbers(pull)

    described, generated, hidden, edits = [], [], list[HiddenText](), list[Concern]()
    accepted: set[str | None] = set()
    # Copies follow one another, so that their text is parsed once.
    for file in sorted(map(as_text_or_binary, pull.files), key=lambda file: file.after or b""):
        whole, block = wanted_as(file, wanted), correct_block(file, wanted)
        accepted |= {whole, block}
        for each in hidden_text(file):
            line = file.line_at_head(each.line) or each.line
            hidden.append(replace(each, path=file.path, line=line))
        concerns += _unreadable(file, pull, invalid)
        if whole:
            generated.append(file.path)
            continue
        edits += block_problems(file, wanted, pull.layer_after, org)
        if not (file.role == Role.OURS and file.name in explained):
            described.append(file_change(file, pull.paths, has_correct_block=bool(block)))
    hidden += _in_titles(rules, {(each.path, each.line) for each in hidden if each.characters})
    hidden.sort(key=lambda h: (not h.critical, not h.characters, not h.says, h.path))
    concerns += [*edits, *cut_offs(pull)]
    return CheckReport(
        changes=(*rules, *sorted(described, key=lambda change: change.path)),
        concerns=tuple(concerns),
        hidden=tuple(hidden),
        generated=tuple(sorted(generated)),
        correct_blocks=frozenset(filter(None, accepted)),
        may_be_outdated=pull.has_conflict or bool(edits),
    )


def as_text_or_binary(file: FileChange) -> FileChange:
    """Set aside a database or a compiled file in an agent's folder, whose bytes spell nothing."""
    data = file.after or file.before or b""
    is_binary = (
        file.role in (Role.WATCHED, Role.SKILL)
        and not is_prose(file.name)
        and data.count(b"\0", 0, 8000) > 20
        and not (decoded(data).is_whole and decoded(data).encoding.startswith("utf"))
    )
    if not is_binary or len(_HIDDEN_LETTER.findall(data)) > _BY_CHANCE:
        return file
    before, after = (side and b"" for side in (file.before, file.after))
    return replace(file, form="binary", before=before, after=after, at_head=after)


def _at_head(found: Located, pull: PullChanges) -> Located:
    """Move it to the file and line where the pull request has it, behind any link."""
    file = pull.opened_at(found.path)
    return replace(found, path=file.path, line=file.line_at_head(found.line)) if file else found


def _in_titles(rules: list[Change], reported: set[tuple[str, int | None]]) -> Iterator[HiddenText]:
    """Search new titles, in which a reference such as &#x202E; has become its character."""
    for rule in rules:
        if rule.has_new_title and (rule.path, rule.line) not in reported:
            yield from (replace(h, path=rule.path) for h in characters_in(rule.title, rule.line))


def _locked(change: Change) -> Concern:
    message = f"{quoted(change.title)} is locked in .rules and cannot be overridden"
    message += "; take this rule out, or change it there"
    return Concern(change.path, change.line, message, Fault.LOCKED)


def _unreadable(file: FileChange, pull: PullChanges, reported: list[Concern]) -> Iterator[Concern]:
    if file.after is None or any(i.path == file.path and i.fault for i in reported):
        return
    if file.unread:
        yield Concern(file.path, None, file.unread, Fault.UNREAD)
    if reason := pull.reach_after.broken_links.get(file.path):
        yield Concern(file.path, None, reason)
    if file.role != Role.OURS and decoded(file.after).encoding != "utf-8":
        yield Concern(file.path, None, "not saved as UTF-8, so agents may read it differently")


def cut_offs(pull: PullChanges) -> Iterator[Concern]:
    """Name the files of which Codex would now miss more than before."""
    limit, before = read_codex_settings(pull.codex_settings).limit, _codex_ends(pull.reach_before)
    for path, end in _codex_ends(pull.reach_after).items():
        if end > max(before.get(path, 0), limit):
            most = f"{limit >> 10} KiB of instructions, counting those in the folders above"
            yield Concern(path, None, f"Codex cuts this file off, because it reads only {most}")
    for path in sorted(pull.reach_after.opened.keys() - pull.reach_before.opened.keys()):
        if posixpath.basename(path) == OVERRIDE:
            yield Concern(path, None, "Codex reads this file in place of an AGENTS.md beside it")


def _codex_ends(reach: Reach) -> dict[str, int]:
    ends = ends_of({name: entry.size for name, entry in reach.opened.items()})
    return {reach.opened[name].path: end for name, end in ends.items()}
