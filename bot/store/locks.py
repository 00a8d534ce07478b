"""A lock across processes that outlives no holder by more than its lease."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from redis.asyncio import Redis
from redis.exceptions import LockError

from bot.base.errors import Failure
from bot.store import keys
from bot.store.connection import REDIS_ERRORS


class Busy(Exception):
    """Somebody else holds the lock, or is at work on what is needed."""

    def __init__(self, what: str, seconds: float = 0.2) -> None:
        super().__init__(what)
        self.seconds = seconds  # Until it is worth trying again.


class LockLost(Failure):
    """Redis was wiped or out of reach, so another process may hold the lock by now."""


@asynccontextmanager
async def locked(redis: Redis, name: str, lease: float, wait: bool = True) -> AsyncIterator[None]:
    """Run the body alone. If the lease runs out, the body is cancelled with `LockLost`."""
    lock = redis.lock(keys.lock(name), timeout=lease, sleep=0.05, thread_local=False)
    clock = asyncio.get_running_loop().time
    if not await lock.acquire(blocking=wait):
        raise Busy(name)

    async def renew(deadline: asyncio.Timeout) -> None:
        while True:
            await asyncio.sleep(lease / 4)
            asked = clock()
            try:
                await lock.reacquire()
            except LockError:
                deadline.reschedule(clock())
                return
            except REDIS_ERRORS:
                continue
            if not deadline.expired():
                deadline.reschedule(asked + lease)

    deadline = asyncio.timeout(lease)
    try:
        async with deadline:
            renewal = asyncio.create_task(renew(deadline))
            try:
                yield
            finally:
                renewal.cancel()
    except TimeoutError:
        if deadline.expired():
            raise LockLost(f"The lock on {name} was lost.") from None
        raise
    finally:
        with suppress(*REDIS_ERRORS):
            await lock.release()
