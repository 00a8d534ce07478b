"""Jobs that used up their attempts. The queue itself would forget them."""

from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel
from redis.asyncio import Redis

from bot.store import keys


class Stop(BaseModel):
    reason: str
    outage: bool  # The forge or Redis was at fault, so it may work as soon as they do.
    at: datetime


async def note_stop(redis: Redis, job: str, reason: str, outage: bool) -> None:
    stop = Stop(reason=reason, outage=outage, at=datetime.now(UTC))
    await redis.hset(keys.STOPPED_JOBS, job, stop.model_dump_json())


async def clear_stop(redis: Redis, job: str) -> None:
    await redis.hdel(keys.STOPPED_JOBS, job)


async def stopped_jobs(redis: Redis) -> dict[str, Stop]:
    stored: Any = await redis.hgetall(keys.STOPPED_JOBS)
    return {job: Stop.model_validate_json(stop) for job, stop in stored.items()}
