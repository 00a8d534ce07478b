"""`agents_md_per_day`: how many new pull requests an organisation gets in any 24 hours."""

from datetime import UTC, datetime, timedelta

from redis.asyncio import Redis

from bot.agentfiles.store import opened_key
from bot.forge.issues import own_pulls_since
from bot.rollout import messages
from bot.services import Services

DAY_SECONDS = 86_400
_RECOUNTED = "recounted"  # A member at score -1, outside every window.

_TAKE = """
local now = tonumber(redis.call('TIME')[1])
redis.call('ZREMRANGEBYSCORE', KEYS[1], 0, now - ARGV[3])
local taken = redis.call('ZSCORE', KEYS[1], ARGV[1])
if not taken and redis.call('ZCOUNT', KEYS[1], 0, '+inf') >= tonumber(ARGV[2]) then return 0 end
redis.call('ZADD', KEYS[1], now, ARGV[1])
redis.call('EXPIRE', KEYS[1], ARGV[3])
return 1
"""


async def turns_left(redis: Redis, org: str, per_day: int) -> int:
    now, _ = await redis.time()
    return max(0, per_day - await redis.zcount(opened_key(org), f"({now - DAY_SECONDS}", "+inf"))


async def take_turn(services: Services, org: str, per_day: int, turn: str) -> bool:
    """Taking the same turn again is free, so a job that is repeated counts once."""
    if await services.redis.zscore(opened_key(org), _RECOUNTED) is None:
        await _recount(services, org)
    script = services.redis.register_script(_TAKE)
    return bool(await script([opened_key(org)], [turn, per_day, DAY_SECONDS]))


async def give_back(redis: Redis, org: str, turn: str) -> None:
    await redis.zrem(opened_key(org), turn)


async def _recount(services: Services, org: str) -> None:
    """From the forge, so that wiping Redis does not begin a new day."""
    redis, key = services.redis, opened_key(org)
    async with services.lock(f"rollout-recount:{org}"):
        if await redis.zscore(key, _RECOUNTED) is not None:
            return
        since = datetime.now(UTC) - timedelta(seconds=DAY_SECONDS)
        opened = {
            f"{pull.repository.id}#{pull.number}": pull.created_at.timestamp()
            for pull in await own_pulls_since(services.forge, org, since)
            if messages.is_rollout(pull)
        }
        async with redis.pipeline() as pipeline:
            pipeline.zadd(key, opened | {_RECOUNTED: -1})
            pipeline.expire(key, DAY_SECONDS)
            await pipeline.execute()
