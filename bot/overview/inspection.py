"""Looks at the blocks that people keep by hand, for the overview.

That costs calls, so it waits for a sweep and is remembered by commit.
"""

from collections.abc import Sequence

import structlog
from redis.asyncio import Redis

from bot.agentfiles.codex import hiding_places
from bot.agentfiles.in_use import AGENTS
from bot.agentfiles.loading import blocks_kept
from bot.agentfiles.policy import Policy
from bot.agentfiles.updates import default_branch_tree
from bot.agentfiles.workspace import Workspace
from bot.base.fingerprints import DERIVED_VERSION
from bot.forge.client import ForgeError, is_outage
from bot.forge.tree import ForgeTree
from bot.overview.store import Inspection, inspections
from bot.rulebook.model import CachedRepo
from bot.rulebook.store import load_repos
from bot.rulebook.sync import org_rules
from bot.services import Services

log = structlog.get_logger()


async def uninspected(
    redis: Redis, org: str, policy: Policy, repos: Sequence[CachedRepo]
) -> list[CachedRepo]:
    """List those that have moved since. Where the rollout keeps the block, it reports itself."""
    known = await inspections(redis, org).load([cached.repo.id for cached in repos])
    seen = {repo_id: (each.commit, each.version) for repo_id, each in known.items()}
    return [
        cached
        for cached in repos
        if cached.layer.commit and cached.layer.scope == "repo" and policy.skip(cached)
        if seen.get(cached.repo.id) != (cached.layer.commit, DERIVED_VERSION)
    ]


async def inspect_org(services: Services, org: str) -> None:
    redis, policy = services.redis, Policy(await org_rules(services, org))
    for cached in await uninspected(redis, org, policy, await load_repos(redis, org)):
        try:
            inspection = await _inspect(await default_branch_tree(services, cached))
        except ForgeError as error:
            if is_outage(error):
                raise
            # One damaged or vanished repository must not keep the others from their turn.
            log.warning("repository not inspected", repository=cached.repo.id, reason=str(error))
            inspection = Inspection(commit=cached.layer.commit or "")
        stamped = inspection.model_copy(update={"version": DERIVED_VERSION})
        await inspections(redis, org).save(cached.repo.id, stamped)


async def _inspect(snapshot: ForgeTree) -> Inspection:
    space = Workspace(snapshot)
    blocks = await blocks_kept(space)
    has_block = any(name == AGENTS for name, _ in blocks)
    return Inspection(
        commit=snapshot.sha,
        digests=tuple((name, block.digest or "") for name, block in blocks),
        faults=tuple(space.faults),
        hidden=tuple(await hiding_places(space, await space.read(AGENTS))) if has_block else (),
    )
