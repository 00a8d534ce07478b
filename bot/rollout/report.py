"""Where an organisation stands, as values. Nothing here knows who will read them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from bot.cache.model import CachedRepo
from bot.findings.tallies import RuleTally
from bot.fingerprints import fingerprint
from bot.forge.models import Repo
from bot.rollout.attention import Item, Topic, block_items, inspected_items, rule_file_items
from bot.rollout.lines import Link, Quote
from bot.rollout.model import BlockState, Inspection
from bot.rollout.policy import Policy, Skip
from bot.rules.model import Rule, TeamRules


@dataclass(frozen=True)
class Facts:
    """All that Redis knows. The mappings are by repository id."""

    org_rules: CachedRepo | None
    repos: Sequence[CachedRepo]
    blocks: Mapping[int, BlockState]
    inspections: Mapping[int, Inspection]
    tallies: Mapping[int, Sequence[RuleTally]]
    proposals: Mapping[int, str]


@dataclass
class RuleRow:
    rule: Rule
    overridden_by: list[Repo] = field(default_factory=list)
    accepted: int = 0
    rejected: int = 0


@dataclass
class Report:
    repositories: int  # Without `.rules`.
    rollout_is_on: bool
    rolled_out_to: int = 0
    current: int = 0
    items: list[Item] = field(default_factory=list)
    skipped: dict[Skip, list[Repo]] = field(default_factory=lambda: defaultdict(list))
    rules: list[RuleRow] = field(default_factory=list)
    problems: dict[int, str] = field(default_factory=dict)  # As `problems_in` gives them.

    def mentioned(self) -> dict[int, Repo]:
        repos = [item.repo for item in self.items]
        repos += [repo for group in self.skipped.values() for repo in group]
        repos += [repo for row in self.rules for repo in row.overridden_by]
        return {repo.id: repo for repo in repos}


def build_report(facts: Facts) -> Report:
    policy = Policy(facts.org_rules)
    repos = sorted(facts.repos, key=lambda c: (c.layer.scope != "org", c.repo.name.lower()))
    report = Report(
        repositories=sum(cached.layer.scope == "repo" for cached in repos),
        rollout_is_on=policy.is_on_anywhere,
    )
    if facts.org_rules:
        report.rules = [RuleRow(rule) for rule in policy.merger.merge(facts.org_rules.layer).rules]
    rows = {row.rule.id: row for row in report.rules}
    for cached in repos:
        _add_rules(report, rows, policy, cached)
        _add_block(report, facts, policy, cached)
        _add_feedback(report, facts, cached.repo)
    _add_tallies(rows, facts)
    _add_unmatched_org_rules(report, facts)
    return report


def problems_in(org_rules: CachedRepo, repos: Sequence[CachedRepo]) -> dict[int, str]:
    """A fingerprint for each repository whose rule files need a person."""
    policy, problems = Policy(org_rules), {}
    for cached in repos:
        if items := list(rule_file_items(cached, _merged(policy, cached))):
            problems[cached.repo.id] = _fingerprint_of(items)
    return problems


def _fingerprint_of(items: Sequence[Item]) -> str:
    return fingerprint([item.line for item in items])


def _merged(policy: Policy, cached: CachedRepo) -> TeamRules | None:
    # Most repositories have no rule of their own, and need no merge to say so.
    has_own = any(file.document.sections for file in cached.layer.files)
    return policy.merger.merge(cached.layer) if has_own else None


def _add_rules(
    report: Report, rows: Mapping[str, RuleRow], policy: Policy, cached: CachedRepo
) -> None:
    merged = _merged(policy, cached)
    if items := list(rule_file_items(cached, merged)):
        report.items += items
        report.problems[cached.repo.id] = _fingerprint_of(items)
    if merged and cached.layer.scope == "repo" and any(r.overrides_org for r in merged.rules):
        in_force = {rule.id for rule in merged.rules if rule.scope == "org"}
        for name in rows.keys() - in_force:
            rows[name].overridden_by.append(cached.repo)


def _add_block(report: Report, facts: Facts, policy: Policy, cached: CachedRepo) -> None:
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


def _add_feedback(report: Report, facts: Facts, repo: Repo) -> None:
    if url := facts.proposals.get(repo.id):
        report.items.append(Item(Topic.PROPOSALS, repo, (Link("review the proposal", url),)))
    for tally in facts.tallies.get(repo.id, ()):
        if tally.disputed:
            pulls = f" was rejected in {len(tally.rejected_pulls)} pull requests"
            report.items.append(Item(Topic.DISPUTED, repo, (Quote(tally.title), pulls)))


def _add_tallies(rows: Mapping[str, RuleRow], facts: Facts) -> None:
    for tallies in facts.tallies.values():
        for tally in tallies:
            if tally.scope == "org" and (row := rows.get(tally.rule_id)):
                row.accepted += tally.accepted
                row.rejected += tally.rejected


def _add_unmatched_org_rules(report: Report, facts: Facts) -> None:
    """A rule for `*.tf` rightly matches nothing in most repositories, so all must agree."""
    found = [facts.inspections.get(c.repo.id) for c in facts.repos if c.layer.scope == "repo"]
    missed = [inspection.missed for inspection in found if inspection]
    if not missed or not facts.org_rules:
        return
    nowhere = frozenset.intersection(*missed)
    for rule in (row.rule for row in report.rules):
        if fingerprint(rule.paths) in nowhere:
            paths = Quote(", ".join(rule.paths))
            line = (Quote(rule.title), " applies to ", paths, ", which no repository has")
            report.items.append(Item(Topic.UNMATCHED, facts.org_rules.repo, line))
