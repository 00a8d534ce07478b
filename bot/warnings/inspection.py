"""Decides what to say about a pull request, however it is merged. No I/O."""

import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from bot.base.decoding import decoded
from bot.rulebook.model import CachedRepo
from bot.rules.agent_files import CODEX_BYTES, CODEX_NAMES, Role
from bot.rules.text import quoted
from bot.warnings.diffs import line_numbers, lines_of, text_of
from bot.warnings.file_changes import file_change, is_prose
from bot.warnings.generated import block_problems, correct_block, wanted_as
from bot.warnings.hidden_text import hidden_in_title, hidden_text
from bot.warnings.model import (
    Change,
    CheckReport,
    Concern,
    Fault,
    FileChange,
    HiddenText,
    PullChanges,
)
from bot.warnings.rule_changes import file_problems, reused_numbers, rule_changes, settings_problems
from bot.warnings.survey import Reach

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
) -> tuple[CheckReport, PullChanges | None]:
    """Report on the worst outcome, and return its changes too. The rest is as for `inspect`."""
    inspected = [(inspect(outcome, org, wanted), outcome) for outcome in outcomes]
    if inspected and not inspected[0][1].is_rebase:
        # A conflict that a merge commit resolved is ordinary, and stops a rebase.
        inspected[1:] = [
            (report, outcome)
            for report, outcome in inspected[1:]
            if not outcome.has_conflict or _MAY_HIDE.intersection(report.faults)
        ]
    if not inspected:
        return CheckReport(), None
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
    changes = [c if c.in_base_only else _traced(c, pull) for c in rules]
    concerns = [_locked(change) for change in changes if change.overrides_lock]
    found = [*file_problems(pull), *settings_problems(pull), *pull.skill_concerns]
    concerns += [replace(each, line=_at_head(each.path, each.line, pull)) for each in found]
    concerns += reused_numbers(pull)

    hidden: list[HiddenText] = []
    accepted: set[str] = set()
    edits: list[Concern] = []
    explained = {change.path for change in rules}
    # Copies follow one another, so that their text is parsed once.
    for file in sorted(map(as_text_or_binary, pull.files), key=lambda file: file.after or b""):
        whole, block = wanted_as(file, wanted), correct_block(file, wanted)
        accepted.update(filter(None, [whole, block]))
        hidden += hidden_text(file)
        edits += [] if whole else block_problems(file, wanted, pull.layer_after, org)
        concerns += _unreadable(file, pull, found)
        is_explained = file.role == Role.OURS and (file.read_as or file.path) in explained
        if not is_explained:
            change = file_change(file, pull)
            if block:
                effect = "its generated section matches the team's rules"
                change = replace(change, effects=(*change.effects, effect))
            changes.append(replace(change, is_generated=bool(whole)))
    changes[len(rules) :] = sorted(changes[len(rules) :], key=lambda change: change.path)
    for change in changes:
        if change.has_new_title:
            hidden += hidden_in_title(change.path, change.line, change.title, hidden)
    concerns += [*edits, *cut_offs(pull)]

    is_routine = not (concerns or hidden) and all(change.is_generated for change in changes)
    return CheckReport(
        changes=() if is_routine else tuple(changes),
        concerns=tuple(sorted(concerns, key=lambda concern: concern.fault is None)),
        hidden=tuple(
            sorted(hidden, key=lambda h: (not h.critical, h.is_off_page, not h.says, h.path))
        ),
        correct_blocks=frozenset(accepted),
        may_be_outdated=pull.has_conflict or bool(edits),
    )


def as_text_or_binary(file: FileChange) -> FileChange:
    """Set aside a database or a compiled file in an agent's folder, whose bytes spell nothing."""
    data = file.after or file.before or b""
    name = file.read_as or file.path
    is_binary = (
        file.role in (Role.WATCHED, Role.SKILL)
        and not is_prose(name)
        and data.count(b"\0", 0, 8000) > 20
        and not (decoded(data).is_whole and decoded(data).encoding.startswith("utf"))
    )
    if not is_binary or len(_HIDDEN_LETTER.findall(data)) > _BY_CHANCE:
        return file
    before, after = (side and b"" for side in (file.before, file.after))
    return replace(file, form="binary", before=before, after=after, at_head=after)


def _traced(change: Change, pull: PullChanges) -> Change:
    """Move a change to the file and line where the pull request has it, behind any link."""
    entry = pull.reach_after.opened.get(change.path)
    path = entry.path if entry else change.path
    return replace(change, path=path, line=_at_head(path, change.line, pull))


def _at_head(path: str, line: int | None, pull: PullChanges) -> int | None:
    file = next((file for file in pull.files if file.path == path), None)
    if line is None or file is None or file.after == file.at_head:
        return line
    lines = text_of(file.after or b"").replace("\r", "\n").split("\n")
    return line_numbers(text_of(file.at_head or b"")).get("".join(lines[line - 1 : line]))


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
    before = _codex_excess(pull.reach_before)
    for path, excess in _codex_excess(pull.reach_after).items():
        if excess > max(before.get(path, 0), 0):
            message = "Codex cuts this file off, because it reads only 32 KiB of instructions"
            yield Concern(path, None, f"{message}, counting those in the folders above")
    for path in sorted(pull.reach_after.opened.keys() - pull.reach_before.opened.keys()):
        if posixpath.basename(path) == "AGENTS.override.md":
            yield Concern(path, None, "Codex reads this file in place of an AGENTS.md beside it")


def _codex_excess(reach: Reach) -> dict[str, int]:
    """Count for each file that Codex reads how many bytes past its limit the file ends."""
    read = {
        PurePosixPath(path).parent: entry
        for name in reversed(CODEX_NAMES)
        for path, entry in reach.opened.items()
        if posixpath.basename(path) == name
    }
    return {
        entry.path: sum(read[f].size for f in (folder, *folder.parents) if f in read) - CODEX_BYTES
        for folder, entry in read.items()
    }
