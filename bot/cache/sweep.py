"""Finds what no webhook told us: a lost delivery, a rename, a transfer, a first commit."""

import asyncio
from collections.abc import Callable

from bot.cache import storage
from bot.cache.merging import merge_org
from bot.cache.model import scope_of
from bot.cache.sync import fingerprint, sync_repo
from bot.forge.client import ForgeError
from bot.forge.repos import org_repos
from bot.services import Services

AT_ONCE = 3  # Fewer than the forge's slots, so a long sweep leaves room for everything else.
OUTAGE_AFTER = 20  # Failures in a row that mean the forge is at fault, not one repository.

Progress = Callable[[int, int], None]


async def sweep_repos(
    services: Services, org: str, full: bool, progress: Progress | None = None
) -> dict[int, ForgeError]:
    """Sync the repositories that changed, or all of them. Returns those that failed."""
    due = await _due(services, org, full)
    waiting = iter(due)
    failures: dict[int, ForgeError] = {}
    done = failed_in_a_row = 0

    async def work() -> None:
        nonlocal done, failed_in_a_row
        for repo_id in waiting:
            try:
                await sync_repo(services, repo_id)
                failed_in_a_row = 0
            except ForgeError as error:
                failures[repo_id] = error
                failed_in_a_row += 1
                if failed_in_a_row >= OUTAGE_AFTER:
                    raise
            done += 1
            if progress:
                progress(done, len(due))

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(AT_ONCE):
                group.create_task(work())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    await merge_org(services.redis, org, force=True)
    return failures


async def _due(services: Services, org: str, full: bool) -> list[int]:
    listed = await org_repos(services.forge, org)
    listed.sort(key=lambda repo: scope_of(repo) != "org")
    ids = [repo.id for repo in listed]
    seen = await storage.load_fields(services.redis, ids, "seen")
    changed = [
        r.id for r, (last,) in zip(listed, seen, strict=True) if full or last != fingerprint(r)
    ]
    # A listing can skip a repository while others are created, so each missing one is asked for.
    missing = set(await storage.repo_ids(services.redis, org)) - set(ids)
    return list(dict.fromkeys([*changed, *sorted(missing)]))
