"""Puts together each rule's cost, use, effect and problems, from Redis alone."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from operator import add
from typing import Any, NamedTuple

from redis.asyncio import Redis

from bot.forge.models import Repo
from bot.report.effect import Effect, effects, load_counts
from bot.report.problems import RuleProblem, problems_of
from bot.rulebook.consent import may_read
from bot.rulebook.cost import Tokens, tokens_of, total
from bot.rulebook.in_force import InForce, RuleInForce, RuleKey
from bot.rulebook.served import load_served
from bot.rulebook.tallies import load_tallies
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
class Report:
    """It holds every repository's text and name: mind the audience."""

    repos: Sequence[tuple[Repo, Tokens]]
    rules: Sequence[RuleReport]
    has_model: bool  # For any of the repositories.
    skills: Mapping[int, Mapping[str, int]]  # By repository and name, their tokens.

    def about(self, repo_id: int) -> "Report":
        """Keep the rules that apply in a repository or stand in it, each with all its figures."""
        rules = [
            row
            for row in self.rules
            if row.in_force.key.home == repo_id or any(r.id == repo_id for r in row.in_force.repos)
        ]
        return replace(self, repos=[row for row in self.repos if row[0].id == repo_id], rules=rules)

    def as_json(self) -> dict[str, Any]:
        repos = [
            {"name": repo.full_name, "tokens": size._asdict(), "skills": self.skills[repo.id]}
            for repo, size in self.repos
        ]
        names = {repo.id: repo.full_name for repo, _ in self.repos}  # One string each, for memory.
        return {"repositories": repos, "rules": [_as_json(row, names) for row in self.rules]}


def _as_json(row: RuleReport, names: Mapping[int, str]) -> dict[str, Any]:
    each = row.in_force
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
        "corrections": {
            name: {"count": corrected, "pulls": reviewed} if reviewed else None
            for name, (corrected, reviewed) in row.effect.periods.items()
        },
        "problems": [
            {"kind": problem.kind, "detail": f"It {problem.predicate}."} for problem in row.problems
        ],
    }


async def load_report(services: Services, found: InForce) -> Report:
    redis, source = services.redis, found.rulebook.source
    is_allowed = any(may_read(source, home.repo) for home in found.homes)
    has_model = is_allowed and bool(services.settings.model_url)
    effect = effects(found, await load_counts(redis, found)) if has_model else {}
    served = await load_served(redis, list({key.home for key in found.rules}))
    problems, findings = await problems_of(redis, found), await _findings(redis, found)
    tokens = {each: tokens_of(each.rule) for each in found.rules.values()}
    repos = [(repo.cached.repo, total(repo, tokens)) for repo in found.repos.values()]
    rules = [
        RuleReport(
            each,
            tokens[each],
            served[key.home].get(key.id, 0),
            effect.get(key, Effect()),
            problems.get(key, ()),
            findings.get(key, FindingCounts()),
        )
        for key, each in found.rules.items()
    ]
    return Report(repos, rules, has_model, {i: each.skills for i, each in found.repos.items()})


async def _findings(redis: Redis, found: InForce) -> dict[RuleKey, FindingCounts]:
    """Add up each rule's findings over all repositories."""
    findings, source = defaultdict[RuleKey, FindingCounts](FindingCounts), found.rulebook.source
    for repo_id, tallies in (await load_tallies(redis, [h.repo.id for h in found.homes])).items():
        for tally in tallies:
            home = source.repo.id if source and tally.scope == "org" else repo_id
            key, counts = RuleKey(home, tally.rule_id), (tally.raised, tally.fixed, tally.rejected)
            findings[key] = FindingCounts(*map(add, findings[key], counts))
    return findings
