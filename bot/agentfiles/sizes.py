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
    barred = {each.repo.id for each in await withheld(redis, rulebook, repos)}
    policy, found = Policy(rulebook.source), []
    for cached in repos:
        targets = rulebook.config_for(cached.repo).targets or ("codex",)
        if cached.layer.scope == "repo" and "codex" in targets and not policy.skip(cached):
            other, limit = await _other_text(redis, cached, states.get(cached.repo.id))
            book = rulebook.withheld_block if cached.repo.id in barred else rulebook
            size = other + rule_bytes(book.rules_for(cached))
            if 0 < limit < size:
                found.append(Oversize(cached.repo, size, limit))
    earlier = await past_size_limit(redis, repos, before) if before and found else []
    known = {each.repo.id for each in earlier}
    return [each for each in found if each.repo.id not in known]


async def _other_text(
    redis: Redis, cached: CachedRepo, state: BlockState | None
) -> tuple[int, int]:
    """Give the size of what Codex reads beside the rules, and its limit there, or 0 for none."""
    if state and state.codex_bytes:
        return state.codex_bytes, state.codex_limit
    root = (await load_listings(redis, cached.repo.id)).get(cached.layer.commit or "", {})
    entry = root.get("AGENTS.override.md") or root.get("AGENTS.md")
    return _FRAME_BYTES + (entry.size if entry else 0), CODEX_BYTES
