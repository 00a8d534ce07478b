"""Which comments a sync or a sweep must look at again. It reads only Redis."""

import time
from collections.abc import Sequence

from redis.asyncio import Redis

from bot.access.audience import may_quote
from bot.cache.model import CachedRepo, org_config
from bot.findings.storage import load_quoting, pulls_changed_since

RECHECKED_SECONDS = 7 * 86_400


async def overexposed(
    redis: Redis, org_rules: CachedRepo | None, repos: Sequence[CachedRepo]
) -> set[tuple[int, int]]:
    """The repository and number of each comment that names rules which it no longer may."""
    writable = {c.repo.id: c.repo for c in repos if c.repo.takes_pull_requests}
    share_private = org_config(org_rules).share_private
    return {
        (repo_id, pull)
        for repo_id, pulls in (await load_quoting(redis, list(writable))).items()
        for pull, source_id in pulls.items()
        if org_rules is None
        or source_id != org_rules.repo.id
        or not may_quote(org_rules.repo, writable[repo_id], share_private)
    }


async def recently_changed(redis: Redis, repos: Sequence[CachedRepo]) -> set[tuple[int, int]]:
    """For the full sweep, which by itself finds only open pull requests."""
    ids = [cached.repo.id for cached in repos]
    pulls = await pulls_changed_since(redis, ids, time.time() - RECHECKED_SECONDS)
    return {(repo_id, pull) for repo_id, numbers in pulls.items() for pull in numbers}
