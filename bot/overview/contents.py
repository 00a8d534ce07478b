"""What the overview says: the rules, and what needs a person in each repository. No I/O."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from bot.agentfiles.policy import Policy, Skip, has_invalid_rules
from bot.agentfiles.store import BlockState, FileNote
from bot.base.fingerprints import fingerprint
from bot.forge.models import Repo
from bot.overview.store import Inspection
from bot.overview.worth import Worth
from bot.publish.text import Link, Pieces, Quote, file_link, pull_link
from bot.report.model import RuleProblem
from bot.rulebook.in_force import RuleInForce
from bot.rulebook.model import CachedRepo, identity_of
from bot.rulebook.tallies import RuleTally
from bot.rules.headings import heading_key
from bot.rules.layout import RULES_REPO, SETTINGS_FILE
from bot.rules.merge import unmatched_locks
from bot.rules.model import Kind, Rule, Selector, TeamRules
from bot.rules.selectors import selects
from bot.warnings.store import BranchLook


class Topic(Enum):
    """A heading and its advice, the most urgent first."""

    EXPOSED = (
        "Private rules in a public repository",
        "A pull request stays readable after it is closed. An owner can delete it on its page.",
    )
    PLANTED = (
        "Hidden text on default branches",
        "Agents read this now, and people can't see it. `rulekeeper check FILE` shows what it "
        "says. Take it out, and find out how it got there.",
    )
    INVALID = (
        "Invalid files",
        "The last valid version of a team-format file or of the settings stays in force. Agents "
        "get nothing from any other invalid file.",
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
    UNINSPECTED = ("Files that could not be inspected", "Agents read them, hidden text and all.")
    HIDDEN = ("Hidden blocks", "Some agents will not read these blocks, or not to the end.")
    PROPOSALS = ("Open proposals", "Merge to accept a proposal; close it to decline.")
    DISPUTED = ("Disputed rules", "Findings that cite these rules keep being rejected.")
    CONFLICTS = ("Rules that contradict each other", "Agents get both, and must guess. Change one.")
    DEAD = ("Dead rules", "Correct the rule, or drop it.")
    DUPLICATES = ("Duplicate rules", "Agents read the same advice twice. Drop one copy.")
    WARNINGS = ("Warnings", "These files may not say what their authors meant.")


_TOPICS = {"conflict": Topic.CONFLICTS, "dead": Topic.DEAD, "duplicate": Topic.DUPLICATES}


class Item(NamedTuple):
    topic: Topic
    repo: Repo
    line: Pieces  # Holds the repository's own text: show it only to those who may see that.


def rule_file_items(cached: CachedRepo, merged: TeamRules | None) -> Iterator[Item]:
    repo = cached.repo

    def item(topic: Topic, path: str, problem: object) -> Item:
        return Item(topic, repo, (file_link(repo, path), ", ", Quote(str(problem))))

    for file in cached.layer.files:
        if file.document.error:
            yield item(Topic.INVALID, file.path, file.document.error_report)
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


def _problem_items(
    policy: Policy, cached: CachedRepo, merged: TeamRules | None, repos: Sequence[CachedRepo]
) -> list[Item]:
    """List what is wrong with a repository's files. With `.rules`, `repos` must be all."""
    repo, items = cached.repo, list(rule_file_items(cached, merged))
    for path, problem in policy.rulebook.doubts(repos) if cached.layer.scope == "org" else ():
        items.append(Item(Topic.WARNINGS, repo, (file_link(repo, path), ", ", Quote(str(problem)))))
    return items


def alarm_items(repo: Repo, look: BranchLook) -> Iterator[Item]:
    for path, alarms in groupby(look.alarms, lambda alarm: alarm.path):
        first, *others = alarms
        place = file_link(repo, path) if path else "the files for agents"
        line = f", line {first.line}" if first.line else ""
        more = f", and {len(others)} more" if others else ""
        topic = Topic.PLANTED if first.text else Topic.UNINSPECTED
        yield Item(topic, repo, (place, f"{line}: {first.what}{more}"))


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


@dataclass(frozen=True)
class OrgFacts:
    """All that Redis knows. The mappings are by repository id."""

    org_rules: CachedRepo | None
    repos: Sequence[CachedRepo]
    blocks: Mapping[int, BlockState]
    inspections: Mapping[int, Inspection]
    tallies: Mapping[int, Sequence[RuleTally]]
    proposals: Mapping[int, str]
    looks: Mapping[int, BranchLook] = field(default_factory=dict)
    rule_problems: Sequence[tuple[RuleInForce, RuleProblem]] = ()
    worth: Worth = field(default_factory=Worth)


@dataclass
class RuleRow:
    rule: Rule
    selector: Selector | None = None  # Of its rule set.
    overridden_by: list[Repo] = field(default_factory=list)
    accepted: int = 0
    rejected: int = 0

    @cached_property
    def heading(self) -> tuple[Kind, str]:
        return self.rule.kind, heading_key(self.rule.title)


@dataclass
class Overview:
    repositories: int  # Without `.rules`.
    rollout_is_on: bool
    rolled_out_to: int = 0
    current: int = 0
    items: list[Item] = field(default_factory=list)
    skipped: dict[Skip, list[Repo]] = field(default_factory=lambda: defaultdict(list))
    rules: list[RuleRow] = field(default_factory=list)
    problems: dict[int, str] = field(default_factory=dict)  # As `problems_in` gives them.
    worth: Worth = field(default_factory=Worth)

    def mentioned(self) -> dict[int, Repo]:
        repos = [item.repo for item in self.items]
        repos += [repo for group in self.skipped.values() for repo in group]
        repos += [repo for row in self.rules for repo in row.overridden_by]
        return {repo.id: repo for repo in (*repos, *self.worth.mentioned())}


def build_overview(facts: OrgFacts) -> Overview:
    policy = Policy(facts.org_rules)
    repos = sorted(facts.repos, key=lambda c: (c.layer.scope != "org", c.repo.name.lower()))
    report = Overview(
        repositories=sum(cached.layer.scope == "repo" for cached in repos),
        rollout_is_on=policy.is_on_anywhere,
        worth=facts.worth,
    )
    if facts.org_rules:
        selectors = {file.path: file.document.selector for file in facts.org_rules.layer.files}
        shared = policy.rulebook.rules_for(facts.org_rules).rules
        report.rules = [RuleRow(rule, selectors[rule.source.path]) for rule in shared]
    rows = {row.rule.id: row for row in report.rules}
    for cached in repos:
        _add_rules(report, policy, cached, repos)
        if look := facts.looks.get(cached.repo.id):
            report.items += alarm_items(cached.repo, look)
        _add_block(report, facts, policy, cached)
        _add_feedback(report, facts, cached.repo)
    _add_tallies(rows, facts)
    for each, problem in reversed(facts.rule_problems):
        line = (Quote(each.rule.title), " ", *problem.line)
        report.items.append(Item(_TOPICS[problem.kind], each.home.repo, line))
    return report


def problems_in(org_rules: CachedRepo, repos: Sequence[CachedRepo]) -> dict[int, str]:
    """A fingerprint for each repository whose rule files need a person."""
    policy, problems = Policy(org_rules), {}
    for cached in repos:
        if items := _problem_items(policy, cached, _merged(policy, cached), repos):
            problems[cached.repo.id] = _fingerprint_of(items)
    return problems


def _fingerprint_of(items: Sequence[Item]) -> str:
    return fingerprint([item.line for item in items])


def _merged(policy: Policy, cached: CachedRepo) -> TeamRules | None:
    # Most repositories override nothing, and need no merge to say so.
    return policy.rulebook.rules_for(cached) if policy.rulebook.may_override(cached) else None


def _add_rules(
    report: Overview, policy: Policy, cached: CachedRepo, repos: Sequence[CachedRepo]
) -> None:
    merged = _merged(policy, cached)
    if items := _problem_items(policy, cached, merged, repos):
        report.items += items
        report.problems[cached.repo.id] = _fingerprint_of(items)
    own = merged.rules if merged else ()
    overridden = {(rule.kind, heading_key(rule.title)) for rule in own if rule.overrides_org}
    for row in report.rules if overridden else ():
        if row.heading in overridden and selects(row.selector, identity_of(cached.repo)):
            row.overridden_by.append(cached.repo)


def _add_block(report: Overview, facts: OrgFacts, policy: Policy, cached: CachedRepo) -> None:
    repo, skip = cached.repo, policy.skip(cached)
    state = facts.blocks.get(repo.id)
    if state:
        report.items += block_items(repo, state, managed=skip is None)
    if inspection := facts.inspections.get(repo.id):
        report.items += inspected_items(cached, inspection, policy, managed=skip is None)
    if cached.layer.scope == "org":
        return
    if skip is None:
        report.rolled_out_to += 1
        report.current += bool(state and state.status == "current")
    elif skip is not Skip.TURNED_OFF or policy.is_on_anywhere:
        report.skipped[skip].append(repo)


def _add_feedback(report: Overview, facts: OrgFacts, repo: Repo) -> None:
    if url := facts.proposals.get(repo.id):
        report.items.append(Item(Topic.PROPOSALS, repo, (Link("review the proposal", url),)))
    for tally in facts.tallies.get(repo.id, ()):
        if tally.disputed:
            pulls = f" was rejected in {len(tally.rejected_pulls)} pull requests"
            report.items.append(Item(Topic.DISPUTED, repo, (Quote(tally.title), pulls)))


def _add_tallies(rows: Mapping[str, RuleRow], facts: OrgFacts) -> None:
    for tallies in facts.tallies.values():
        for tally in tallies:
            if tally.scope == "org" and (row := rows.get(tally.rule_id)):
                row.accepted += tally.accepted
                row.rejected += tally.rejected
