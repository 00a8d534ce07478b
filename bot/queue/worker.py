"""The worker, and the clock that queues the sweeps and the weekly round."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from uuid import uuid4

from cronsim import CronSim
from docket import Worker

from bot.base.logs import log
from bot.changes.clones import Clones
from bot.queue.queue import Queue
from bot.queue.syncing import SWEEP, WEEKLY
from bot.queue.wiring import Job
from bot.services import Services
from bot.store import keys
from bot.store.connection import REDIS_ERRORS
from bot.store.migrations import SCHEMA_VERSION

JOBS_AT_ONCE = 32
TICK_SECONDS = 2
DRAIN_SECONDS = 20


@asynccontextmanager
async def working(services: Services, queue: Queue) -> AsyncIterator[asyncio.Task[None]]:
    """Work until the block ends, then let the running jobs finish. Yields the worker's task."""
    stop = asyncio.Event()
    work = asyncio.create_task(_work(services, queue, stop))
    try:
        yield work
    finally:
        queue.drain_within(DRAIN_SECONDS)
        stop.set()
        await work


async def _work(services: Services, queue: Queue, stop: asyncio.Event) -> None:
    worker = Worker(
        queue.docket,
        name=uuid4().hex,
        concurrency=JOBS_AT_ONCE,
        redelivery_timeout=timedelta(seconds=services.settings.lease_seconds),
        reconnection_delay=timedelta(seconds=1),
    )
    async with asyncio.TaskGroup() as tasks, worker:
        tasks.create_task(worker.run_forever())
        clock = tasks.create_task(_keep_time(services, queue))
        tidying = tasks.create_task(services.shared(Clones).serve_worker())
        await asyncio.sleep(0)  # A worker that has not begun to run cannot be stopped.
        await stop.wait()
        clock.cancel()
        tidying.cancel()


async def _keep_time(services: Services, queue: Queue) -> None:
    """Every replica ticks, and Redis picks the one whose turn it is.

    Unlike a task that queues its own next run, this survives a wipe and a changed setting.
    """
    settings, just_started = services.settings, True
    while True:
        try:
            await services.redis.set(keys.SCHEMA, SCHEMA_VERSION, nx=True)
            for org in settings.orgs:
                await _sweep_if_due(services, queue, org, just_started)
                await _weekly_if_due(services, queue, org)
            just_started = False
        except REDIS_ERRORS as error:
            log.warning("redis is unavailable", reason=str(error))
        await asyncio.sleep(min(TICK_SECONDS, settings.sweep_seconds))


async def _sweep_if_due(services: Services, queue: Queue, org: str, just_started: bool) -> None:
    period = timedelta(seconds=services.settings.sweep_seconds)
    if await services.redis.set(keys.sweep_turn(org), 1, px=period, nx=not just_started):
        await queue.put([Job(SWEEP, org)])


async def _weekly_if_due(services: Services, queue: Queue, org: str) -> None:
    due = next(CronSim(services.settings.proposal_cron, datetime.now(UTC), reverse=True))
    last_key = f"{keys.PREFIX}weekly-turn:{org}"  # The last time for which the jobs were queued.
    last = await services.redis.get(last_key)
    if last is None or due > datetime.fromisoformat(str(last)):
        # Queued first: two replicas may both queue it, which is harmless; losing it is not.
        if last:
            await queue.put([Job(WEEKLY, org)])
        await services.redis.set(last_key, due.isoformat())
