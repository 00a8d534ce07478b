"""The Redis connection, and what can be wrong with the server behind it."""

import asyncio
import re
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from redis import exceptions
from redis.asyncio import BlockingConnectionPool, ConnectionPool, Redis
from redis.asyncio.connection import AbstractConnection, parse_url
from redis.asyncio.retry import Retry
from redis.asyncio.sentinel import Sentinel, SentinelConnectionPool
from redis.backoff import NoBackoff

from bot.base.errors import Failure, WrongUse
from bot.store import keys

TIMEOUT_SECONDS = 3  # Inside the five seconds that a forge waits for its delivery.
REDIS_ERRORS = (exceptions.RedisError, TimeoutError)
ACL = f"~{keys.PREFIX}* &* +@all -@dangerous"


class _Timed(AbstractConnection):
    """Replaces `socket_timeout`, which costs a task a command and can lose a cancellation."""

    async def send_packed_command(self, *arguments: Any, **options: Any) -> None:
        if not self.is_connected:
            # redis-py would dial the same server again, and only `connect` asks Sentinel.
            await self.connect()  # type: ignore[no-untyped-call]
        await _in_time(super().send_packed_command(*arguments, **options))

    async def read_response(self, *arguments: Any, **options: Any) -> Any:
        return await _in_time(super().read_response(*arguments, **options))


async def _in_time(step: Awaitable[Any]) -> Any:
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            return await step
    except TimeoutError:
        raise exceptions.TimeoutError("it timed out") from None


class _SentinelPool(SentinelConnectionPool, BlockingConnectionPool):  # type: ignore[misc]
    async def aclose(self) -> None:
        await super().aclose()
        for sentinel in self.sentinel_manager.sentinels:
            await sentinel.aclose()


def connect(url: str) -> Redis:
    try:
        pool = _pool(url)
        pool.make_connection()  # type: ignore[no-untyped-call]  # Checks the options.
    except (ValueError, TypeError, AttributeError, exceptions.RedisError):
        # Their own messages repeat parts of the address, which may be a password.
        raise WrongUse(
            "RULEKEEPER_REDIS_URL is not valid: a host, a port or an option after ? is malformed. "
            "Write redis://USER:PASSWORD@HOST:PORT/0, or redis+sentinel://HOST:PORT,HOST:PORT/NAME."
        ) from None
    pool.connection_class = type("TimedConnection", (_Timed, pool.connection_class), {})
    return Redis.from_pool(pool)


def _pool(url: str) -> ConnectionPool:
    options: dict[str, Any] = {
        "max_connections": 32,
        "timeout": TIMEOUT_SECONDS,
        "socket_timeout": None,
        "socket_connect_timeout": TIMEOUT_SECONDS,
        # Once more, for a pooled connection that a restart or a failover has spoiled.
        "retry": Retry(NoBackoff(), 1, supported_errors=(exceptions.ConnectionError,)),
        "decode_responses": True,
    }
    if not re.match(r"rediss?\+sentinel:", url):
        return BlockingConnectionPool.from_url(url, **options)
    return _sentinel_pool(url, options)


def _sentinel_pool(url: str, options: dict[str, Any]) -> ConnectionPool:
    """Read `redis+sentinel://USER:PASSWORD@HOST:PORT,HOST:PORT/NAME/DB`, as the queue does."""
    parts = re.fullmatch(r"(\w+)\+sentinel://([^/]*@)?([^/]+)/([^/?]+)([^?]*)(.*)", url)
    if parts is None:
        raise ValueError
    scheme, account, hosts, name, database, query = parts.groups("")
    options |= parse_url(f"{scheme}://{account}{database}{query}")
    if options.pop("connection_class", None):
        options["ssl"] = True
    asking = {key: value for key, value in options.items() if key.startswith("ssl")}
    asking |= {key: options.pop(f"sentinel_{key}", None) for key in ("username", "password")}
    asking |= {"socket_timeout": 1, "retry": Retry(NoBackoff(), 0)}
    members = [urlsplit(f"//{host.strip()}") for host in hosts.split(",") if host.strip()]
    addresses = [(member.hostname or "", member.port or 26379) for member in members]
    sentinel = Sentinel(addresses, sentinel_kwargs=asking)
    return _SentinelPool(name, sentinel, **options)  # type: ignore[no-untyped-call]


async def check_usable(redis: Redis) -> None:
    """Try each kind of command that the bot needs. A full, read-only or old Redis answers PING."""
    async with redis.pipeline(transaction=False) as pipeline:
        pipeline.set(keys.READY, 1, ex=60)
        pipeline.eval("return 1", 0)
        # Outside our prefix: the queue subscribes by pattern, which `&rulekeeper:*` does not admit.
        pipeline.publish("rulekeeper-ready", 1)
        # Both came with Redis 6.2. The second finds no stream, and says so with a code.
        pipeline.getex(keys.READY)
        pipeline.xautoclaim(f"{keys.READY}:none", "none", "none", 0)
        replies = await pipeline.execute(raise_on_error=False)
    for reply in replies:
        if isinstance(reply, Exception) and not str(reply).startswith("NOGROUP"):
            raise reply


def trouble_with_redis(error: Exception) -> str:
    """Say what is wrong with Redis, and how to cure it."""
    if isinstance(error, exceptions.AuthenticationError):
        return "Redis does not accept the user and password in RULEKEEPER_REDIS_URL."
    if isinstance(error, exceptions.ResponseError):
        # Before Redis 6 the greeting is unknown, and the reply repeats its password.
        said = "it is too old" if str(error).startswith("unknown command") else error
        return (
            f"Redis refuses a command ({said}). The bot needs Valkey or Redis from 6.2, on a "
            f"primary with free memory, and a user with the ACL `{ACL}`."
        )
    return f"Redis does not answer ({str(error) or 'it timed out'}). Check RULEKEEPER_REDIS_URL."


@contextmanager
def explaining_outage() -> Iterator[None]:
    try:
        yield
    except REDIS_ERRORS as error:
        raise Failure(trouble_with_redis(error)) from None
