"""Which repositories the rules push past what Codex reads, from stored data alone."""

from collections.abc import Sequence
from typing import NamedTuple

from redis.asyncio import Redis

from bot.agentfiles.codex import rule_bytes
from bot.agentfiles.policy import Policy
from bot.agentfiles.store import BlockState, block_states
from bot.forge.models import Repo
from bot.rulebook.model import CachedRepo
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.store import load_listings
from bot.rulebook.withheld import withheld
from bot.rules.agent_files import CODEX_BYTES
from bot.rules.model import TeamRules

_FRAME_BYTES = 400  # A block without its rules.


class Oversize(NamedTuple):
    repo: Repo
    size: int  # About how many bytes of instructions Codex would be given.
    limit: int


async def past_size_limit(
    redis: Redis, repos: Sequence[CachedRepo], rulebook: Rulebook, before: Rulebook | None = None
) -> list[Oversize]:
    """List the repositories of one organisation that are past a limit with these rules.

    With `before`, only those that are within it under those rules.
    """
    if not repos:
        return []
    states = await block_states(redis, repos[0].repo.org).all()
    policy, earlier = Policy(rulebook.source), Policy(before.source) if before else None
    barred = {each.repo.id for each in await withheld(redis, rulebook, repos)}

    def block_rules(book: Rulebook, cached: CachedRepo) -> TeamRules:
        return (book.withheld_block if cached.repo.id in barred else book).rules_for(cached)

    found = []
    for cached in repos:
        if cached.layer.scope != "repo" or policy.skip(cached):
            continue
        targets = rulebook.config_for(cached.repo).targets
        if targets and "codex" not in targets:
            continue
        other, limit = await _other_text(redis, cached, states.get(cached.repo.id))
        size = other + rule_bytes(block_rules(rulebook, cached))
        if not limit or size <= limit:
            continue
        had = (
            block_rules(earlier.rulebook, cached) if earlier and not earlier.skip(cached) else None
        )
        if had is None or other + rule_bytes(had) <= limit:
            found.append(Oversize(cached.repo, size, limit))
    return found


async def _other_text(
    redis: Redis, cached: CachedRepo, state: BlockState | None
) -> tuple[int, int]:
    """Give the size of what Codex reads beside the rules, and its limit there, or 0 for none."""
    if state and state.codex_bytes:
        return state.codex_bytes, state.codex_limit
    root = (await load_listings(redis, cached.repo.id)).get(cached.layer.commit or "", {})
    entry = root.get("AGENTS.override.md") or root.get("AGENTS.md")
    return _FRAME_BYTES + (entry.size if entry else 0), CODEX_BYTES
