"""Each running process reports to Redis, so that `doctor` and `claim` can tell what runs."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any
from uuid import uuid4

from pydantic import BaseModel
from redis.asyncio import Redis

from bot.services import Services
from bot.store import keys
from bot.store.connection import REDIS_ERRORS
from bot.store.ownership import restore_owner

BEAT_SECONDS = 2
DEAD_AFTER_SECONDS = 20


class Replica(BaseModel):
    role: str
    at: float  # By Redis's clock.


@asynccontextmanager
async def heartbeat(services: Services, role: str) -> AsyncIterator[asyncio.Task[None]]:
    """Beat until the block ends. The task fails if Redis passes to another forge."""
    redis, name = services.redis, uuid4().hex

    async def beat() -> None:
        await restore_owner(redis, services.settings)
        replica = Replica(role=role, at=await _now(redis))
        await redis.hset(keys.REPLICAS, name, replica.model_dump_json())
        await redis.expire(keys.REPLICAS, DEAD_AFTER_SECONDS)

    async def keep_beating() -> None:
        while True:
            await asyncio.sleep(BEAT_SECONDS)
            with suppress(*REDIS_ERRORS):  # `/readyz` and the worker report an outage.
                await beat()

    if dead := set(await redis.hkeys(keys.REPLICAS)).difference(await _recent(redis)):
        await redis.hdel(keys.REPLICAS, *dead)
    await beat()
    task = asyncio.create_task(keep_beating())
    try:
        yield task
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
        with suppress(*REDIS_ERRORS):
            await redis.hdel(keys.REPLICAS, name)


async def live_replicas(redis: Redis) -> list[Replica]:
    """List the processes that beat from now on, which one that was just killed does not."""
    began, deadline = await _now(redis), time.monotonic() + 2.5 * BEAT_SECONDS
    while True:
        recent = (await _recent(redis)).values()
        live = [replica for replica in recent if replica.at >= began]
        if (live and len(live) == len(recent)) or time.monotonic() > deadline:
            return live
        await asyncio.sleep(0.1)


async def _recent(redis: Redis) -> dict[str, Replica]:
    stored: Any = await redis.hgetall(keys.REPLICAS)
    replicas = {name: Replica.model_validate_json(text) for name, text in stored.items()}
    oldest = await _now(redis) - DEAD_AFTER_SECONDS
    return {name: replica for name, replica in replicas.items() if replica.at > oldest}


async def _now(redis: Redis) -> float:
    seconds, microseconds = await redis.time()
    return seconds + microseconds / 1e6
