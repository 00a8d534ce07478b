"""Which repositories a feature has yet to work on, and working through them."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any

from redis.asyncio import Redis

from bot.base.errors import Failure
from bot.base.fingerprints import stamp
from bot.forge.client import ForgeError, is_outage
from bot.queue.wiring import Synced
from bot.rulebook.model import CachedRepo
from bot.store.keys import PREFIX


class Stamps:
    """For one kind of work, the stamp of the inputs that each repository was last done with."""

    def __init__(self, work: str) -> None:
        self._key = f"{PREFIX}done:{work}:{{}}".format

    async def due(
        self, redis: Redis, org: str, now: Mapping[int, str], is_all: bool = False
    ) -> list[int]:
        """List the repositories whose stamp differs. With `is_all`, forget any others."""
        if not is_all:
            stored: Any = await redis.hmget(self._key(org), list(map(str, now))) if now else []
            return [each for each, then in zip(now, stored, strict=True) if now[each] != then]
        stored = await redis.hgetall(self._key(org))
        if gone := stored.keys() - set(map(str, now)):
            await redis.hdel(self._key(org), *gone)
        return [each for each, stamp in now.items() if stored.get(str(each)) != stamp]

    async def done(self, redis: Redis, org: str, stamps: Mapping[int, str]) -> None:
        if stamps:
            await redis.hset(self._key(org), mapping={str(i): s for i, s in stamps.items()})

    async def to_look_at(
        self, redis: Redis, synced: Synced, *settings: object
    ) -> tuple[list[CachedRepo], dict[int, str]]:
        """Stamp the synced repositories by what the forge says of them and of `.rules`.

        An ordinary sweep leaves out those that are done with that stamp.
        """
        shared = stamp(synced.org_rules and synced.org_rules.version, settings)
        now = {each.repo.id: f"{shared} {_state_of(each)}" for each in synced.repos}
        if synced.sweep:
            due = await self.due(redis, synced.org, now, is_all=True)
            now = now if synced.full else {repo_id: now[repo_id] for repo_id in due}
        return [each for each in synced.repos if each.repo.id in now], now


def _state_of(cached: CachedRepo) -> str:
    repo = cached.repo
    return (
        f"{cached.layer.commit} {repo.updated_at.timestamp()} {repo.name} {repo.default_branch} "
        f"{repo.private} {repo.owner.visibility}"
    )


async def for_each(
    repos: Iterable[CachedRepo], work: Callable[[CachedRepo], Awaitable[object]]
) -> dict[int, Failure]:
    """Work on each repository, and return the failures. Only an outage stops the others."""
    failures = {}
    for cached in repos:
        try:
            await work(cached)
        except Failure as failure:
            if isinstance(failure, ForgeError) and is_outage(failure):
                raise
            failures[cached.repo.id] = failure
    return failures
