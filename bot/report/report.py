"""Puts together each rule's cost, use, effect and problems, from Redis alone."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from redis.asyncio import Redis

from bot.forge.models import Repo
from bot.report.effect import Counts, Effect, effects, homes_in, load_counts, times_served
from bot.report.model import Problems, RuleProblem
from bot.rulebook.cost import Tokens, tokens_of, total
from bot.rulebook.in_force import InForce, RuleInForce, RuleKey


@dataclass(frozen=True)
class RuleReport:
    in_force: RuleInForce
    tokens: int
    served: int
    effect: Effect
    problems: Sequence[RuleProblem]


@dataclass(frozen=True)
class RepoReport:
    repo: Repo
    tokens: Tokens


@dataclass(frozen=True)
class Report:
    """It holds every repository's text and name: mind the audience."""

    repos: Sequence[RepoReport]
    rules: Sequence[RuleReport]

    def about(self, repo_id: int) -> "Report":
        """Keep the rules that apply in a repository or stand in it, each with all its figures."""
        rules = [
            row
            for row in self.rules
            if row.in_force.key.home == repo_id or any(r.id == repo_id for r in row.in_force.repos)
        ]
        return Report([row for row in self.repos if row.repo.id == repo_id], rules)

    def as_json(self) -> dict[str, Any]:
        repos = [{"name": r.repo.full_name, "tokens": r.tokens._asdict()} for r in self.repos]
        return {"repositories": repos, "rules": list(map(_rule_as_json, self.rules))}


def _rule_as_json(row: RuleReport) -> dict[str, Any]:
    rule, periods = row.in_force.rule, {"before": row.effect.before, "after": row.effect.after}
    return {
        "id": rule.id,
        "title": rule.title,
        "repository": row.in_force.home.repo.full_name,
        "path": rule.source.path,
        "tokens": row.tokens,
        "repositories": [repo.full_name for repo in row.in_force.repos],
        "served": row.served,
        "corrections": {name: period and asdict(period) for name, period in periods.items()},
        "problems": [problem.model_dump() for problem in row.problems],
    }


async def load_report(redis: Redis, found: InForce, problems: Problems) -> Report:
    counted = await load_counts(redis, homes_in(found))
    served = await times_served(redis, found, counted)
    return await asyncio.to_thread(build_report, found, counted, served, problems)


def build_report(
    found: InForce, counted: Mapping[int, Counts], served: Mapping[RuleKey, int], problems: Problems
) -> Report:
    tokens = {each: tokens_of(each.rule) for each in found.rules.values()}
    effect = effects(found, counted)
    repos = [
        RepoReport(
            repo.cached.repo, total(((r.rule, tokens[r]) for r in repo.rules), repo.preambles)
        )
        for repo in found.repos.values()
    ]
    rules = [
        RuleReport(
            each, tokens[each], served.get(key, 0), effect.get(key, Effect()), problems.get(key, ())
        )
        for key, each in found.rules.items()
    ]
    return Report(repos, rules)
