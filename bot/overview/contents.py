"""What the overview says: what needs a person in each repository. No I/O."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from itertools import groupby
from typing import NamedTuple

from bot.agentfiles.policy import Policy, Skip
from bot.agentfiles.store import BlockState
from bot.forge.models import Repo
from bot.publish.text import Link, Pieces, Quote, file_link, pull_link
from bot.report.messages import PROBLEM_KINDS
from bot.report.problems import RuleProblem
from bot.rulebook.in_force import RepoInForce, RuleInForce
from bot.rulebook.model import CachedRepo
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.tallies import RuleTally
from bot.rulebook.withheld import Withheld
from bot.rules.headings import heading_key
from bot.rules.layout import RULES_REPO, SETTINGS_FILE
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
        "These rules try to replace a locked rule of `.rules`, so agents do not get them. "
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
    WITHHELD = (
        "Repositories that do not get every rule",
        f"`{RULES_REPO}` is not open to everyone who can read these repositories, so Rulekeeper "
        "writes only its public rules into their files and comments.",
    )
    SKIPPED = ("Skipped repositories", "Rulekeeper does not write the rules into their files.")
    OVERRIDES = ("Overridden rules", "These repositories replace or switch off a shared rule.")


class Item(NamedTuple):
    topic: Topic
    repo: Repo
    line: Pieces  # Holds the repository's own text: show it only to those who may see that.


@dataclass(frozen=True)
class OrgFacts:
    """All that Redis knows. The mappings are by repository id."""

    org_rules: CachedRepo | None
    repos: Sequence[CachedRepo]
    blocks: Mapping[int, BlockState] = field(default_factory=dict)
    tallies: Mapping[int, Sequence[RuleTally]] = field(default_factory=dict)
    proposals: Mapping[int, str] = field(default_factory=dict)
    looks: Mapping[int, BranchLook] = field(default_factory=dict)
    withheld: Sequence[Withheld] = ()
    problems: Sequence[tuple[RuleInForce, RuleProblem]] = ()
    in_force: Mapping[int, RepoInForce] = field(default_factory=dict)


@dataclass
class Overview:
    org: str
    rules: int  # The shared ones.
    rollout_is_on: bool
    repositories: int = 0  # Without `.rules`.
    current: int = 0
    items: list[Item] = field(default_factory=list)  # These need a person.
    # Repositories by what holds for them, in words that every reader of `.rules` may see.
    groups: dict[Topic, dict[str | Quote, list[Repo]]] = field(default_factory=dict)

    def group(self, topic: Topic, what: str | Quote, repo: Repo) -> None:
        self.groups.setdefault(topic, {}).setdefault(what, []).append(repo)


def build_overview(org: str, facts: OrgFacts) -> Overview:
    policy = Policy(facts.org_rules)
    rulebook = policy.rulebook
    shared = rulebook.rules_for(facts.org_rules).rules if facts.org_rules else ()
    titles = {(rule.kind, heading_key(rule.title)): Quote(rule.title) for rule in shared}
    overview = Overview(org, len(shared), policy.is_on_anywhere)
    for cached in sorted(facts.repos, key=lambda c: (c.layer.scope != "org", c.repo.name.lower())):
        repo, skip, state = cached.repo, policy.skip(cached), facts.blocks.get(cached.repo.id)
        overview.items += _rule_file_items(rulebook, cached, facts.repos)
        overview.items += _feedback_items(repo, facts)
        if look := facts.looks.get(repo.id):
            overview.items += _alarm_items(repo, look)
        if state:
            overview.items += _block_items(repo, state, managed=skip is None)
        if cached.layer.scope == "org":
            continue
        overview.repositories += 1
        if skip is None:
            overview.current += bool(state and state.status == "current")
        elif skip is not Skip.TURNED_OFF or policy.is_on_anywhere:
            overview.group(Topic.SKIPPED, skip.value, repo)
        for rule in rulebook.rules_for(cached).rules if rulebook.may_override(cached) else ():
            if rule.overrides_org and (title := titles.get((rule.kind, heading_key(rule.title)))):
                overview.group(Topic.OVERRIDES, title, repo)
    for withheld in facts.withheld:
        overview.group(Topic.WITHHELD, withheld.advice, withheld.repo)
    for each, problem in facts.problems:
        place = file_link(each.home.repo, each.rule.source.path)
        line = (Quote(each.rule.title), " in ", place, " ", *problem.line)
        overview.items.append(Item(Topic(PROBLEM_KINDS[problem.kind]), each.home.repo, line))
    return overview


def _rule_file_items(
    rulebook: Rulebook, cached: CachedRepo, repos: Sequence[CachedRepo]
) -> Iterator[Item]:
    """List what is wrong with the files of one of the repositories."""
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
    if cached.config_file and cached.config_file.error:
        yield item(Topic.INVALID, SETTINGS_FILE, cached.config_file.error)
    for path, problem in rulebook.doubts(repos) if cached.layer.scope == "org" else ():
        yield item(Topic.WARNINGS, path, problem)


def _alarm_items(repo: Repo, look: BranchLook) -> Iterator[Item]:
    for path, alarms in groupby(look.alarms, lambda alarm: alarm.path):
        first, *others = alarms
        place = file_link(repo, path) if path else "the files for agents"
        line = f", line {first.line}" if first.line else ""
        more = f", and {len(others)} more" if others else ""
        topic = Topic.HIDDEN_TEXT if first.text else Topic.UNINSPECTED
        yield Item(topic, repo, (place, f"{line}: {first.what}{more}"))


def _block_items(repo: Repo, state: BlockState, managed: bool) -> Iterator[Item]:
    for number in state.exposed:
        holds = f" was opened when the rules of `{RULES_REPO}` could be shown there"
        yield Item(Topic.EXPOSED, repo, (pull_link(repo, number), holds))
    if not managed:
        return
    for note in state.faults:
        yield Item(Topic.STUCK, repo, (file_link(repo, note.path), ", ", Quote(note.message)))
    for note in state.hidden:
        yield Item(Topic.UNREAD, repo, (file_link(repo, note.path), f" {note.message}"))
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


def _feedback_items(repo: Repo, facts: OrgFacts) -> Iterator[Item]:
    if url := facts.proposals.get(repo.id):
        yield Item(Topic.PROPOSALS, repo, (Link("review the proposal", url),))
    for tally in facts.tallies.get(repo.id, ()):
        if tally.disputed:
            pulls = f" had findings rejected in {len(tally.rejected_pulls)} pull requests"
            rules = facts.in_force[repo.id].rules if repo.id in facts.in_force else ()
            if any(tally.silences(each.rule.title, each.rule.body) for each in rules):
                pulls += ", so the model no longer raises it there until its text changes"
            yield Item(Topic.DISPUTED, repo, (Quote(tally.title), pulls))
