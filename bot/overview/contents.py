"""What the overview says: the rules, and what needs a person in each repository. No I/O."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from itertools import chain, groupby
from typing import NamedTuple

from bot.agentfiles.policy import Policy, Skip, has_invalid_rules
from bot.agentfiles.store import BlockState, FileNote
from bot.base.fingerprints import fingerprint
from bot.forge.models import Repo
from bot.overview.costs import ROWS
from bot.overview.store import Inspection
from bot.publish.text import Link, Pieces, Quote, file_link, pull_link
from bot.report.messages import PROBLEM_KINDS
from bot.report.report import Report
from bot.rulebook.model import CachedRepo, identity_of
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.tallies import RuleTally
from bot.rulebook.withheld import Withheld
from bot.rules.headings import heading_key
from bot.rules.layout import RULES_REPO, SETTINGS_FILE
from bot.rules.merge import unmatched_locks
from bot.rules.model import Kind, Rule, Selector
from bot.rules.selectors import selects
from bot.warnings.store import BranchLook


class Topic(Enum):
    """A heading and its advice, the most urgent first."""

    EXPOSED = (
        "Private rules in a public repository",
        "A pull request stays readable after it is closed. An owner can delete it on its page.",
    )
    HIDDEN_TEXT = (
        "Hidden text on default branches",
        "Agents read this now, and people can't see it. `rulekeeper check FILE` shows what it "
        "says. Take it out, and find out how it got there.",
    )
    INVALID = (
        "Invalid files",
        "Agents do not get what these files now say. Correct them. Meanwhile, the last valid "
        "version of a `RULES.md`, a rule set or the settings stays in force.",
    )
    LOCKED = (
        "Blocked overrides",
        "These rules try to replace a locked rule of the organisation, so agents do not get them. "
        f"Remove the rule, or take its heading out of `locked` in `{SETTINGS_FILE}`.",
    )
    STUCK = (
        "Rules that cannot be written to `AGENTS.md`",
        "Agents there may follow old rules. Remove the cause, and Rulekeeper tries again.",
    )
    STALE = (
        "Outdated rules in `AGENTS.md`",
        "Agents there do not have the current rules. Merge each pull request, or all that are "
        "ready with `rulekeeper rollout {org} --merge`.",
    )
    WAITING = (
        "Updates that wait for the daily limit",
        "Rulekeeper will open these pull requests in the coming days. To go faster, raise "
        f"`agents_md_per_day` in `{SETTINGS_FILE}`.",
    )
    UNINSPECTED = (
        "Files that could not be inspected",
        "Agents read these files, but Rulekeeper could not check them for hidden text.",
    )
    UNREAD = (
        "Rules that some agents will miss",
        "The rules are in the file, but an agent does not read that file, or not to its end.",
    )
    PROPOSALS = ("Open proposals", "Merge a proposal to accept its rules, or close it to decline.")
    DISPUTED = (
        "Disputed rules",
        "People keep rejecting the review findings that cite these rules. Reword or delete them.",
    )
    CONFLICTS = PROBLEM_KINDS["conflict"]
    MISSING = PROBLEM_KINDS["dead"]
    DUPLICATES = PROBLEM_KINDS["duplicate"]
    WARNINGS = ("Warnings", "These files may not say what their authors meant.")


class Item(NamedTuple):
    topic: Topic
    repo: Repo
    line: Pieces  # Holds the repository's own text: show it only to those who may see that.


def rule_file_items(
    rulebook: Rulebook, cached: CachedRepo, repos: Sequence[CachedRepo]
) -> Iterator[Item]:
    """List what is wrong with a repository's files. With `.rules`, `repos` must be all."""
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
    # Most repositories override nothing, and need no merge to say so.
    for report in rulebook.rules_for(cached).files if rulebook.may_override(cached) else ():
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
    for path, problem in rulebook.doubts(repos) if cached.layer.scope == "org" else ():
        yield item(Topic.WARNINGS, path, problem)


def alarm_items(repo: Repo, look: BranchLook) -> Iterator[Item]:
    for path, alarms in groupby(look.alarms, lambda alarm: alarm.path):
        first, *others = alarms
        place = file_link(repo, path) if path else "the files for agents"
        line = f", line {first.line}" if first.line else ""
        more = f", and {len(others)} more" if others else ""
        topic = Topic.HIDDEN_TEXT if first.text else Topic.UNINSPECTED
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
    cached: CachedRepo, inspection: Inspection, rulebook: Rulebook
) -> Iterator[Item]:
    """A block that people keep by hand goes stale just the same."""
    yield from _file_items(cached.repo, inspection.faults, inspection.hidden)
    layers = [each.layer for each in (cached, rulebook.source) if each]
    for path, digest in inspection.digests:
        if not any(map(has_invalid_rules, layers)) and digest != rulebook.rules_for(cached).digest:
            advice = " is kept by hand: run `rulekeeper agents-md` in a checkout"
            yield Item(Topic.STALE, cached.repo, (file_link(cached.repo, path), advice))


def _file_items(
    repo: Repo, faults: Sequence[FileNote], hidden: Sequence[FileNote]
) -> Iterator[Item]:
    for note in faults:
        yield Item(Topic.STUCK, repo, (file_link(repo, note.path), ", ", Quote(note.message)))
    for note in hidden:
        yield Item(Topic.UNREAD, repo, (file_link(repo, note.path), f" {note.message}"))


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
    withheld: Sequence[Withheld] = ()  # Where `.rules` may not be quoted.
    report: Report = field(default_factory=Report)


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
    current: int = 0
    items: list[Item] = field(default_factory=list)
    # Both are by the reason and what would change it.
    withheld: dict[str, list[Repo]] = field(default_factory=lambda: defaultdict(list))
    skipped: dict[str, list[Repo]] = field(default_factory=lambda: defaultdict(list))
    rules: list[RuleRow] = field(default_factory=list)
    report: Report = field(default_factory=Report)

    def mentioned(self) -> dict[int, Repo]:
        """List the repositories that it could name."""
        groups = [*self.withheld.values(), *self.skipped.values()]
        groups += [row.overridden_by for row in self.rules]
        repos = [*(item.repo for item in self.items), *chain(*groups)]
        repos += [row.in_force.home.repo for row in self.report.costliest_rules()[:ROWS]]
        repos += [row.repo for row in self.report.costliest_repos()[:1]]
        return {repo.id: repo for repo in repos}


def build_overview(facts: OrgFacts) -> Overview:
    policy = Policy(facts.org_rules)
    repos = sorted(facts.repos, key=lambda c: (c.layer.scope != "org", c.repo.name.lower()))
    overview = Overview(
        repositories=sum(cached.layer.scope == "repo" for cached in repos),
        rollout_is_on=policy.is_on_anywhere,
        report=facts.report,
    )
    if facts.org_rules:
        selectors = {file.path: file.document.selector for file in facts.org_rules.layer.files}
        shared = policy.rulebook.rules_for(facts.org_rules).rules
        overview.rules = [RuleRow(rule, selectors[rule.source.path]) for rule in shared]
    withheld = {each.repo.id: each for each in facts.withheld}
    for cached in repos:
        repo, obstacle = cached.repo, withheld.get(cached.repo.id)
        overview.items += rule_file_items(policy.rulebook, cached, repos)
        _add_overrides(overview, policy.rulebook, cached)
        if look := facts.looks.get(repo.id):
            overview.items += alarm_items(repo, look)
        _add_block(overview, facts, policy, cached, is_withheld=obstacle is not None)
        _add_feedback(overview, facts, repo)
        if obstacle and policy.rulebook.has_private_rules_for(repo):
            overview.withheld[f"{obstacle.why} {obstacle.fix}"].append(repo)
    _add_tallies({row.rule.id: row for row in overview.rules}, facts)
    for each, problem in facts.report.problems():
        place = file_link(each.home.repo, each.rule.source.path)
        line = (Quote(each.rule.title), " in ", place, " ", *problem.line)
        overview.items.append(Item(Topic(PROBLEM_KINDS[problem.kind]), each.home.repo, line))
    return overview


def problems_in(org_rules: CachedRepo, repos: Sequence[CachedRepo]) -> dict[int, str]:
    """A fingerprint for each repository whose rule files need a person."""
    rulebook = Rulebook(org_rules)
    lines = {c.repo.id: [i.line for i in rule_file_items(rulebook, c, repos)] for c in repos}
    return {repo_id: fingerprint(its) for repo_id, its in lines.items() if its}


def _add_overrides(overview: Overview, rulebook: Rulebook, cached: CachedRepo) -> None:
    own = rulebook.rules_for(cached).rules if rulebook.may_override(cached) else ()
    overridden = {(rule.kind, heading_key(rule.title)) for rule in own if rule.overrides_org}
    for row in overview.rules if overridden else ():
        if row.heading in overridden and selects(row.selector, identity_of(cached.repo)):
            row.overridden_by.append(cached.repo)


def _add_block(
    overview: Overview, facts: OrgFacts, policy: Policy, cached: CachedRepo, is_withheld: bool
) -> None:
    repo, skip = cached.repo, policy.skip(cached)
    state = facts.blocks.get(repo.id)
    if state:
        overview.items += block_items(repo, state, managed=skip is None)
    if skip and not repo.archived and (inspection := facts.inspections.get(repo.id)):
        rulebook = policy.rulebook.withheld_block if is_withheld else policy.rulebook
        overview.items += inspected_items(cached, inspection, rulebook)
    if cached.layer.scope == "org":
        return
    if skip is None:
        overview.current += bool(state and state.status == "current")
    elif skip is not Skip.TURNED_OFF or policy.is_on_anywhere:
        overview.skipped[skip.value].append(repo)


def _add_feedback(overview: Overview, facts: OrgFacts, repo: Repo) -> None:
    if url := facts.proposals.get(repo.id):
        overview.items.append(Item(Topic.PROPOSALS, repo, (Link("review the proposal", url),)))
    for tally in facts.tallies.get(repo.id, ()):
        if tally.disputed:
            pulls = f" had findings rejected in {len(tally.rejected_pulls)} pull requests"
            rules = (row.in_force.rule for row in facts.report.about(repo.id).rules)
            if any(tally.silences(rule.title, rule.body) for rule in rules):
                pulls += ", so the model no longer raises it there until its text changes"
            overview.items.append(Item(Topic.DISPUTED, repo, (Quote(tally.title), pulls)))


def _add_tallies(rows: Mapping[str, RuleRow], facts: OrgFacts) -> None:
    for tallies in facts.tallies.values():
        for tally in tallies:
            if tally.scope == "org" and (row := rows.get(tally.rule_id)):
                row.accepted += tally.accepted
                row.rejected += tally.rejected
