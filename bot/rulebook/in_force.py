"""Every rule in force in an organisation, with the repositories where it applies."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from redis.asyncio import Redis

from bot.forge.models import Repo
from bot.rulebook.model import CachedRepo
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.store import load_org, load_repos
from bot.rules.model import Preamble, Rule


class RuleKey(NamedTuple):
    """Names a rule within its organisation."""

    home: int  # The id of the repository whose file holds it.
    id: str


@dataclass(eq=False)
class RuleInForce:
    rule: Rule
    home: CachedRepo  # `.rules`, or the repository whose own rule it is.
    repos: list[Repo] = field(default_factory=list)  # Where it applies. Never `.rules` itself.

    @property
    def key(self) -> RuleKey:
        return RuleKey(self.home.repo.id, self.rule.id)


@dataclass(frozen=True)
class RepoInForce:
    cached: CachedRepo
    rules: list[RuleInForce]  # In the order in which they are served.
    preambles: tuple[Preamble, ...]


@dataclass(frozen=True)
class InForce:
    """It holds every repository's text and name: mind the audience."""

    rulebook: Rulebook
    rules: dict[RuleKey, RuleInForce]  # The organisation's first, even those that apply nowhere.
    repos: dict[int, RepoInForce]  # By id, in the order of their names, without `.rules`.


def in_force(rulebook: Rulebook, repos: Iterable[CachedRepo]) -> InForce:
    """Merge each repository's rules. A bare heading that switches a rule off is no rule."""
    shared: dict[str, RuleInForce] = {}
    if source := rulebook.source:
        shared = {rule.id: RuleInForce(rule, source) for rule in rulebook.rules_for(source).rules}
    found = InForce(rulebook, {each.key: each for each in shared.values()}, {})
    served = (cached for cached in repos if cached.layer.scope == "repo")
    for cached in sorted(served, key=lambda cached: cached.repo.name.lower()):
        merged, rules = rulebook.rules_for(cached), []
        for rule in merged.rules:
            if rule.scope == "org":
                rules.append(shared[rule.id])
            elif not rule.opts_out:
                rules.append(own := RuleInForce(rule, cached))
                found.rules[own.key] = own
        for each in rules:
            each.repos.append(cached.repo)
        found.repos[cached.repo.id] = RepoInForce(cached, rules, merged.preambles)
    return found


async def load_in_force(redis: Redis, org: str) -> InForce | None:
    """Read the cache alone. None while it does not know the organisation's `.rules`."""
    rulebook = (await load_org(redis, org)).rulebook
    if rulebook is None:
        return None
    return await asyncio.to_thread(in_force, rulebook, await load_repos(redis, org))
