"""`agents_md_per_day`: how many new pull requests an organisation gets in any 24 hours."""

from redis.asyncio import Redis

from bot.store.keys import PREFIX

DAY_SECONDS = 86_400
# For each organisation, a sorted set: the pull requests of the last 24 hours, by time. Expires.
opened_key = f"{PREFIX}rollout:{{}}:opened".format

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


async def take_turn(redis: Redis, org: str, per_day: int, turn: str) -> bool:
    """Taking the same turn again is free, so a job that is repeated counts once."""
    script = redis.register_script(_TAKE)
    return bool(await script([opened_key(org)], [turn, per_day, DAY_SECONDS]))


async def give_back(redis: Redis, org: str, turn: str) -> None:
    await redis.zrem(opened_key(org), turn)
