"""The connections that every feature works with."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar, cast

from redis.asyncio import Redis

from bot.access.callers import Callers
from bot.base.local.redis_server import embedded_redis
from bot.base.settings import Settings
from bot.forge.client import Forge, open_session
from bot.store.connection import connect
from bot.store.locks import locked
from bot.store.migrations import migrate
from bot.store.ownership import recall_accounts, require_same_forge

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Services:
    settings: Settings
    forge: Forge  # As the bot.
    redis: Redis
    redis_url: str
    callers: Callers
    cleanup: AsyncExitStack  # Closed before the connections are.
    _shared: dict[object, Any] = field(default_factory=dict, init=False)

    def shared(self, make: Callable[["Services"], T]) -> T:
        """Return this process's one `make(services)`, for a feature that keeps state in memory."""
        if make not in self._shared:
            self._shared[make] = make(self)
        return cast(T, self._shared[make])

    def lock(self, name: str, wait: bool = True) -> AbstractAsyncContextManager[None]:
        return locked(self.redis, name, self.settings.lease_seconds, wait)


@asynccontextmanager
async def open_forge(settings: Settings) -> AsyncIterator[Forge]:
    async with open_session(settings.forge_url, settings.forge_timeout_seconds) as session:
        slots = asyncio.Semaphore(settings.forge_concurrency)
        token = settings.forge_token.get_secret_value()
        yield Forge(settings.forge_url, session, slots, token, settings.forge_public_url)


@asynccontextmanager
async def open_redis(settings: Settings) -> AsyncIterator[tuple[Redis, str]]:
    """Yield a connection and its address."""
    async with AsyncExitStack() as stack:
        if settings.redis_url:
            url = settings.redis_url.get_secret_value()
        else:
            url = await stack.enter_async_context(embedded_redis(settings.data_dir))
        yield await stack.enter_async_context(connect(url)), url


@asynccontextmanager
async def open_services(settings: Settings) -> AsyncIterator[Services]:
    async with AsyncExitStack() as stack:
        redis, redis_url = await stack.enter_async_context(open_redis(settings))
        await migrate(redis, settings.lease_seconds)
        await require_same_forge(redis, settings)
        forge = await stack.enter_async_context(open_forge(settings))
        forge.recall = partial(recall_accounts, redis, settings)
        # Callers have slots of their own, so that neither they nor the jobs can starve the other.
        callers = Callers(
            forge, settings.orgs, settings.access_ttl_seconds, settings.forge_concurrency
        )
        yield Services(settings, forge, redis, redis_url, callers, stack)
