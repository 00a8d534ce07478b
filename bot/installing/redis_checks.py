"""Whether Redis works, and whether it would keep what lives there alone."""

from redis.asyncio import Redis
from redis.exceptions import ResponseError

from bot.installing.report import Line
from bot.store.connection import REDIS_ERRORS, check_usable, trouble_with_redis

AT_STAKE = "queued jobs, observations and findings"


async def check_redis(redis: Redis) -> Line:
    try:
        await check_usable(redis)
    except REDIS_ERRORS as error:
        return Line("FAIL", trouble_with_redis(error))
    advice = "It should have `appendonly yes` and `maxmemory-policy noeviction`."
    try:
        info = await redis.info()
        policy = info.get("maxmemory_policy", "noeviction")
        if info.get("maxmemory") and policy != "noeviction":
            text = f"When full, Redis drops keys ({policy}), and so can lose {AT_STAKE}."
            # The `volatile` policies spare the queue, whose keys do not expire.
            return Line("FAIL" if policy.startswith("allkeys") else "note", text, advice)
        if info.get("aof_enabled"):
            return Line("ok", "Redis keeps an append-only file.")
        snapshots = (await redis.config_get("save")).get("save")
    except ResponseError:  # As managed servers answer, which have their own ways to persist.
        return Line("note", "Redis works, but does not say whether it keeps its data.", advice)
    if snapshots or info.get("connected_slaves"):
        text = f"Redis has only snapshots or a replica: a crash can lose the latest {AT_STAKE}."
        return Line("note", text, advice)
    return Line("FAIL", f"Redis is not persistent: a crash can lose {AT_STAKE}.", advice)
