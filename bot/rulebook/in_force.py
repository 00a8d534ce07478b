"""Every rule in force in an organisation, with the repositories where it applies."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from redis.asyncio import Redis

from bot.forge.models import Repo
from bot.rulebook.instructions import Instructions, instructions_of, stored_instructions
from bot.rulebook.model import CachedRepo
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.store import load_repos
from bot.rulebook.sync import rulebook_of
from bot.rules.instructions import Instruction
from bot.rules.model import Layer, Preamble, Rule, Source
from bot.services import Services


class RuleKey(NamedTuple):
    """Names a rule within its organisation."""

    home: int  # The id of the repository whose file holds it.
    id: str


@dataclass(eq=False)
class RuleInForce:
    rule: Rule
    home: CachedRepo  # `.rules`, or the repository whose own rule it is.
    repos: list[Repo] = field(default_factory=list)  # Where it applies. Never `.rules` itself.
    is_instruction: bool = False  # It is a section of a file such as AGENTS.md.

    @property
    def key(self) -> RuleKey:
        return RuleKey(self.home.repo.id, self.rule.id)


@dataclass(frozen=True)
class RepoInForce:
    cached: CachedRepo
    rules: list[RuleInForce]  # In the order in which they are served, then the instructions.
    preambles: tuple[Preamble, ...]
    skills: dict[str, int]  # The tokens that each always costs.


@dataclass(frozen=True)
class InForce:
    """It holds every repository's text and name: mind the audience."""

    rulebook: Rulebook
    rules: dict[RuleKey, RuleInForce]  # The organisation's first, even those that apply nowhere.
    repos: dict[int, RepoInForce]  # By id, in the order of their names, without `.rules`.

    @property
    def homes(self) -> list[CachedRepo]:
        """All the repositories, with `.rules`."""
        source = self.rulebook.source
        return [*([source] if source else []), *(repo.cached for repo in self.repos.values())]


def in_force(
    rulebook: Rulebook,
    repos: Iterable[CachedRepo],
    instructions: Mapping[int, Instructions] | None = None,
) -> InForce:
    """Merge each repository's rules. A bare heading that switches a rule off is no rule."""
    shared: dict[str, RuleInForce] = {}
    if source := rulebook.source:
        shared = {rule.id: RuleInForce(rule, source) for rule in rulebook.rules_for(source).rules}
    found = InForce(rulebook, {each.key: each for each in shared.values()}, {})
    served = (cached for cached in repos if cached.layer.scope == "repo")
    for cached in sorted(served, key=lambda cached: cached.repo.name.lower()):
        merged = rulebook.rules_for(cached)
        rules = [
            shared[rule.id] if rule.scope == "org" else RuleInForce(rule, cached)
            for rule in merged.rules
            if not rule.opts_out
        ]
        own = (instructions or {}).get(cached.repo.id, Instructions())
        for section in own.rules:
            rules.append(RuleInForce(as_rule(section, cached.layer), cached, is_instruction=True))
        for each in rules:
            each.repos.append(cached.repo)
            if each.home is cached:
                found.rules[each.key] = each
        skills = {name: skill.tokens for name, skill in own.skills.items()}
        found.repos[cached.repo.id] = RepoInForce(cached, rules, merged.preambles, skills)
    return found


def as_rule(instruction: Instruction, layer: Layer) -> Rule:
    source = Source(
        repository=layer.repository, path=instruction.path, branch=layer.branch, commit=layer.commit
    )
    return Rule(
        id=instruction.id,
        kind="rules",
        title=instruction.title,
        body=instruction.body,
        paths=instruction.paths,
        locked=False,
        scope="repo",
        overrides_org=False,
        source=source,
    )


async def load_in_force(redis: Redis, rulebook: Rulebook, repos: Sequence[CachedRepo]) -> InForce:
    """Merge the rules, with the instructions that were last read."""
    stored = await stored_instructions(redis, repos)
    return await asyncio.to_thread(in_force, rulebook, repos, stored)


async def in_force_around(services: Services, home: CachedRepo) -> InForce:
    """Load all that bears on one repository's own rules. For `.rules`, that is every repository."""
    if home.layer.scope == "org":
        repos = await load_repos(services.redis, home.repo.org)
        return await asyncio.to_thread(in_force, Rulebook(home), repos)
    rulebook = await rulebook_of(services, home.repo.org)
    instructions = {home.repo.id: await instructions_of(services, home)}
    return await asyncio.to_thread(in_force, rulebook, [home], instructions)
