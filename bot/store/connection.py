"""The Redis connection, and the check that its data is of a schema that we know."""

from collections.abc import Iterator
from contextlib import contextmanager

from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError, RedisError

from bot.errors import Failure
from bot.store import keys

SCHEMA_VERSION = 1
TIMEOUT_SECONDS = 3  # Inside the five seconds that a forge waits for its delivery.
REDIS_ERRORS = (RedisError, TimeoutError)


def connect(url: str) -> Redis:
    pool = BlockingConnectionPool.from_url(
        url,
        max_connections=32,
        timeout=TIMEOUT_SECONDS,
        socket_timeout=TIMEOUT_SECONDS,
        socket_connect_timeout=TIMEOUT_SECONDS,
        # Once more, for a pooled connection that a restart of Redis has closed.
        retry=Retry(NoBackoff(), 1, supported_errors=(ConnectionError,)),
        decode_responses=True,
    )
    return Redis.from_pool(pool)


@contextmanager
def explaining_outage() -> Iterator[None]:
    try:
        yield
    except REDIS_ERRORS as error:
        cause = str(error) or "it timed out"
        raise Failure(f"Redis does not answer ({cause}). Check RULEKEEPER_REDIS_URL.") from None


async def check_schema(redis: Redis) -> None:
    await redis.set(keys.SCHEMA, SCHEMA_VERSION, nx=True)
    stored = await redis.get(keys.SCHEMA)
    if stored not in (None, str(SCHEMA_VERSION)):
        raise Failure(
            f"Redis holds data of schema {stored!s}, and this Rulekeeper knows schema "
            f"{SCHEMA_VERSION}. Upgrade Rulekeeper; nothing was changed."
        )


async def is_persistent(redis: Redis) -> bool:
    return bool((await redis.info("persistence")).get("aof_enabled"))
