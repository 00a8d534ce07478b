"""Puts together each rule's cost, use, effect and problems, from Redis alone."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from operator import add
from typing import Any, NamedTuple

from bot.forge.models import Repo
from bot.report.effect import Counts, Effect, effects, load_counts
from bot.report.problems import Problems, RuleProblem, each_once, problems_of
from bot.rulebook.consent import may_read
from bot.rulebook.cost import Tokens, tokens_by_rule, total
from bot.rulebook.in_force import InForce, RuleInForce, RuleKey
from bot.rulebook.served import load_served
from bot.rulebook.tallies import RuleTally, load_tallies
from bot.services import Services


class FindingCounts(NamedTuple):
    raised: int = 0
    fixed: int = 0  # Before the merge.
    rejected: int = 0


@dataclass(frozen=True)
class RuleReport:
    in_force: RuleInForce
    tokens: int
    served: int
    effect: Effect
    problems: Sequence[RuleProblem]
    findings: FindingCounts


@dataclass(frozen=True)
class RepoReport:
    repo: Repo
    tokens: Tokens


@dataclass(frozen=True)
class Report:
    """It holds every repository's text and name: mind the audience."""

    repos: Sequence[RepoReport] = ()
    rules: Sequence[RuleReport] = ()
    has_model: bool = False  # For any of the repositories.

    def about(self, repo_id: int) -> "Report":
        """Keep the rules that apply in a repository or stand in it, each with all its figures."""
        rules = [
            row
            for row in self.rules
            if row.in_force.key.home == repo_id or any(r.id == repo_id for r in row.in_force.repos)
        ]
        repos = [row for row in self.repos if row.repo.id == repo_id]
        return replace(self, repos=repos, rules=rules)

    def problems(self) -> list[tuple[RuleInForce, RuleProblem]]:
        problems = {row.in_force.key: row.problems for row in self.rules}
        return list(each_once([row.in_force for row in self.rules], problems))

    def costliest_repos(self) -> list[RepoReport]:
        return sorted(self.repos, key=lambda row: row.tokens, reverse=True)

    def costliest_rules(self) -> list[RuleReport]:
        """Sort the rules by what they cost over all repositories; corrected ones come first."""
        return sorted(
            self.rules,
            key=lambda r: (-sum(r.effect.corrections), -r.tokens * len(r.in_force.repos)),
        )

    def as_json(self) -> dict[str, Any]:
        repos = [{"name": r.repo.full_name, "tokens": r.tokens._asdict()} for r in self.repos]
        names = {row.repo.id: row.repo.full_name for row in self.repos}
        return {"repositories": repos, "rules": [_as_json(row, names) for row in self.rules]}


def _as_json(row: RuleReport, names: Mapping[int, str]) -> dict[str, Any]:
    each, periods = row.in_force, {"before": row.effect.before, "after": row.effect.after}
    return {
        "id": each.rule.id,
        "title": each.rule.title,
        "repository": each.home.repo.full_name,
        "path": each.rule.source.path,
        "instruction": each.is_instruction,
        "tokens": row.tokens,
        "repositories": [names.get(repo.id) or repo.full_name for repo in each.repos],
        "served": row.served,
        "findings": row.findings._asdict(),
        "corrections": {name: period and asdict(period) for name, period in periods.items()},
        "problems": [
            {"kind": problem.kind, "detail": f"It {problem.predicate}."} for problem in row.problems
        ],
    }


async def load_report(services: Services, found: InForce) -> Report:
    redis, homes = services.redis, [home.repo for home in found.homes]
    allowed = [repo.id for repo in homes if may_read(found.rulebook.source, repo)]
    with_model = allowed if services.settings.model_url else []
    counted = await load_counts(redis, with_model)
    served = await load_served(redis, list({key.home for key in found.rules}))
    problems = await problems_of(redis, found)
    tallies = await load_tallies(redis, [repo.id for repo in homes])
    report = await asyncio.to_thread(build_report, found, counted, served, problems, tallies)
    return replace(report, has_model=bool(with_model))


def build_report(
    found: InForce,
    counted: Mapping[int, Counts],
    served: Mapping[int, Mapping[str, int]],
    problems: Problems,
    tallies: Mapping[int, Sequence[RuleTally]] | None = None,
) -> Report:
    findings, source = defaultdict[RuleKey, FindingCounts](FindingCounts), found.rulebook.source
    for repo_id, own in (tallies or {}).items():
        for tally in own:
            key = RuleKey(
                source.repo.id if source and tally.scope == "org" else repo_id, tally.rule_id
            )
            counts = tally.raised, tally.fixed, tally.rejected
            findings[key] = FindingCounts(*map(add, findings[key], counts))
    tokens, effect = tokens_by_rule(found), effects(found, counted)
    repos = [RepoReport(repo.cached.repo, total(repo, tokens)) for repo in found.repos.values()]
    rules = [
        RuleReport(
            each,
            tokens[each],
            served.get(key.home, {}).get(key.id, 0),
            effect.get(key, Effect()),
            problems.get(key, ()),
            findings[key],
        )
        for key, each in found.rules.items()
    ]
    return Report(repos, rules)
