"""Brings what an earlier release stored in Redis up to this release's schema."""

from collections.abc import Awaitable, Callable, Sequence

from redis.asyncio import Redis

from bot.base.errors import Failure
from bot.base.logs import log
from bot.store import keys
from bot.store.locks import locked

Migration = Callable[[Redis], Awaitable[None]]


async def _drop_merged_rules(redis: Redis) -> None:
    """Delete each repository's copy of the merged rules, which are now worked out on reading."""
    async for key in redis.scan_iter("rulekeeper:org:*:repos", count=1000):
        pipeline = redis.pipeline(transaction=False)
        for repo_id in await redis.smembers(key):
            pipeline.hdel(f"rulekeeper:repo:{repo_id!s}", "merged", "digest", "stamp")
            if len(pipeline) == 1000:
                await pipeline.execute()
        org_key = key.removesuffix(":repos")
        if await redis.hget(org_key, "rules") == "0":
            pipeline.hset(org_key, "version", "")
        pipeline.hdel(org_key, "merged_for")
        # The next sweep finds rule sets and topics, so it must not wait for its turn.
        pipeline.delete(f"rulekeeper:sweep-turn:{org_key.rpartition(':')[2]}")
        await pipeline.execute()
    await redis.unlink("rulekeeper:stamps")


async def _sweep_fully(redis: Redis) -> None:
    """Have the next sweep look at every open pull request, to close those of earlier imports."""
    async for key in redis.scan_iter("rulekeeper:org:*:repos", count=1000):
        org_key = key.removesuffix(":repos")
        await redis.hdel(org_key, "fully_swept_at")
        await redis.delete(f"rulekeeper:sweep-turn:{org_key.rpartition(':')[2]}")
        # Nothing reads this cache any more, and it has no expiry.
        await redis.unlink(f"rulekeeper:rollout:{org_key.rpartition(':')[2]}:inspections")


# The first leads from schema 1 to 2, and so on. One that was interrupted runs again from its start,
# so it must cope with half-changed data. It spells out keys and fields, as our types move on.
MIGRATIONS: tuple[Migration, ...] = (_drop_merged_rules, _sweep_fully)
SCHEMA_VERSION = 1 + len(MIGRATIONS)

# Follows the number while its migration runs, so that earlier releases refuse half-changed data.
UNFINISHED = " (unfinished)"


async def migrate(redis: Redis, lease: float, migrations: Sequence[Migration] = MIGRATIONS) -> None:
    """Run the migrations that are due, or wait for the process that does. Refuses newer data."""
    latest = 1 + len(migrations)
    if await _finished_schema(redis, latest) == latest:
        return
    log.info("redis needs a migration", schema=latest)
    async with locked(redis, "migration", lease):
        for schema in range(await _finished_schema(redis, latest) + 1, latest + 1):
            await redis.set(keys.SCHEMA, f"{schema}{UNFINISHED}")
            await migrations[schema - 2](redis)
            await redis.set(keys.SCHEMA, schema)
            log.info("redis migrated", schema=schema)


async def _finished_schema(redis: Redis, latest: int) -> int:
    """Read the last schema that was reached in full. An empty Redis is marked as the latest."""
    await redis.set(keys.SCHEMA, latest, nx=True)
    stored = await redis.get(keys.SCHEMA) or str(latest)
    known = {str(schema): schema for schema in range(1, latest + 1)}
    known |= {f"{schema}{UNFINISHED}": schema - 1 for schema in range(2, latest + 1)}
    if stored not in known:
        raise Failure(
            f"Redis holds data of schema {stored!s}, and this Rulekeeper knows schemas up to "
            f"{latest}. Upgrade Rulekeeper, or restore the backup from before the newer release "
            "ran; nothing was changed."
        )
    return known[str(stored)]
