"""The things about one repository that need a person."""

from collections.abc import Iterator, Sequence
from enum import Enum
from typing import NamedTuple

from bot.cache.model import CachedRepo
from bot.fingerprints import fingerprint
from bot.forge.models import Repo
from bot.rollout.lines import Line, Quote, file_link, pull_link
from bot.rollout.model import BlockState, FileNote, Inspection
from bot.rollout.policy import Policy, has_invalid_rules
from bot.rules.layout import RULES_REPO, SETTINGS_FILE
from bot.rules.merge import unmatched_locks
from bot.rules.model import TeamRules


class Topic(Enum):
    """A heading and its advice, the most urgent first."""

    EXPOSED = (
        "Private rules in a public repository",
        "A pull request stays readable after it is closed. An owner can delete it on its page.",
    )
    INVALID = (
        "Invalid files",
        "Agents get nothing from an invalid rule file, and the blocks that it feeds are not "
        "updated. For invalid settings, the last valid ones stay in force.",
    )
    LOCKED = (
        "Blocked overrides",
        "The organisation's rule is locked and stays in force. Remove the override, or take the "
        f"heading out of `locked` in `{SETTINGS_FILE}`.",
    )
    STUCK = (
        "Blocks that cannot be updated",
        "The bot tries again after a change there, once a day, and on `rulekeeper refresh`.",
    )
    STALE = (
        "Stale blocks",
        "Agents that read `AGENTS.md` there do not have the current rules. "
        "`rulekeeper rollout {org} --merge` merges all pull requests that are ready.",
    )
    WAITING = (
        "Stale blocks that wait for their turn",
        f"To go faster, raise `agents_md_per_day` in `{SETTINGS_FILE}`.",
    )
    HIDDEN = ("Hidden blocks", "Some agents will not read these blocks, or not to the end.")
    PROPOSALS = ("Open proposals", "Merge to accept a proposal; close it to decline.")
    DISPUTED = ("Disputed rules", "Findings that cite these rules keep being rejected.")
    UNMATCHED = ("Rules whose paths match no file", "Correct the `paths:` line or drop the rule.")
    WARNINGS = ("Warnings", "These files may not say what their authors meant.")


class Item(NamedTuple):
    topic: Topic
    repo: Repo
    line: Line  # Holds the repository's own text: show it only to those who may see that.


def rule_file_items(cached: CachedRepo, merged: TeamRules | None) -> Iterator[Item]:
    repo = cached.repo

    def item(topic: Topic, path: str, problem: object) -> Item:
        return Item(topic, repo, (file_link(repo, path), ", ", Quote(str(problem))))

    for file in cached.layer.files:
        if file.document.error:
            yield item(Topic.INVALID, file.path, file.document.error)
        if warnings := file.document.warnings:
            more = f" and {len(warnings) - 1} more" if warnings[1:] else ""
            name = file_link(repo, file.path) if file.blob else Quote(file.path)
            yield Item(Topic.WARNINGS, repo, (name, ", ", Quote(str(warnings[0])), more))
    for report in merged.files if merged else ():
        for warning in report.warnings:
            if warning.code == "locked-override":
                yield item(Topic.LOCKED, report.path, warning)
    if settings := cached.config_file:
        if settings.error:
            yield item(Topic.INVALID, SETTINGS_FILE, settings.error)
        # The heading may well be in the invalid file.
        locked = () if has_invalid_rules(cached.layer) else settings.config.locked
        for title in unmatched_locks(cached.layer, locked):
            locks = (file_link(repo, SETTINGS_FILE), " locks ", Quote(title))
            yield Item(Topic.WARNINGS, repo, (*locks, ", but no rule has that heading"))


def block_items(repo: Repo, state: BlockState, managed: bool) -> Iterator[Item]:
    for number in state.exposed:
        holds = f" was opened when the rules of `{RULES_REPO}` could be shown there"
        yield Item(Topic.EXPOSED, repo, (pull_link(repo, number), holds))
    if not managed:
        return
    yield from _file_items(repo, state.faults, state.hidden)
    pull = pull_link(repo, state.pull or 0)
    match state.status:
        case "open":
            yield Item(Topic.STALE, repo, (pull, " is ready for review"))
        case "waiting":
            yield Item(Topic.WAITING, repo, ("no pull request yet",))
        case "refused":
            yield Item(Topic.STALE, repo, (pull, " was declined; the next rule change asks again"))
        case "edited":
            why = " is out of date, and a person has changed it. Merge or close it"
            yield Item(Topic.STUCK, repo, (pull, why))
        case "failed":
            yield Item(Topic.STUCK, repo, (Quote(state.error),))


def inspected_items(
    cached: CachedRepo, inspection: Inspection, policy: Policy, managed: bool
) -> Iterator[Item]:
    repo = cached.repo
    for file in cached.layer.files if cached.layer.scope == "repo" else ():
        for section in file.document.sections:
            if fingerprint(section.paths) in inspection.missed:
                line = (Quote(section.title), " applies to ", Quote(", ".join(section.paths)))
                yield Item(Topic.UNMATCHED, repo, line)
    if managed or repo.archived:
        return
    # A block that people keep by hand goes stale just the same.
    yield from _file_items(repo, inspection.faults, inspection.hidden)
    for path, digest in inspection.digests:
        if not policy.is_held(cached) and digest != policy.rules_to_commit(cached).digest:
            advice = " is kept by hand: run `rulekeeper agents-md` in a checkout"
            yield Item(Topic.STALE, repo, (file_link(repo, path), advice))


def _file_items(
    repo: Repo, faults: Sequence[FileNote], hidden: Sequence[FileNote]
) -> Iterator[Item]:
    for note in faults:
        yield Item(Topic.STUCK, repo, (file_link(repo, note.path), ", ", Quote(note.message)))
    for note in hidden:
        yield Item(Topic.HIDDEN, repo, (file_link(repo, note.path), f" {note.message}"))
