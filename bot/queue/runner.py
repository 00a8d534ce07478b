"""Runs one job: alone, logged, counted, and not for ever if it keeps failing."""

import asyncio
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel
from redis.asyncio import Redis

from bot.base.bounded import TooCostly, WorkerLost, allowance
from bot.base.errors import Failure
from bot.base.logs import log
from bot.base.metrics import JOB_SECONDS, JOBS
from bot.forge.client import ForgeError, ForgeUnavailable
from bot.queue.wiring import FollowUp, Job, wiring
from bot.services import Services
from bot.store import keys
from bot.store.connection import REDIS_ERRORS
from bot.store.locks import Busy

MAX_DEATHS = 3  # The queue does not count a run that took its process with it.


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


async def attempt(services: Services, job: Job, follow_up: FollowUp, last: bool) -> None:
    """Raises `Busy` while an equal job runs, and the job's error if it should be tried again."""
    redis = services.redis
    async with services.lock(job.name, wait=False):
        ending = redis.pipeline(transaction=False)  # One round trip, as most jobs are short.
        ending.hdel(keys.STARTED_JOBS, job.name)
        try:
            if await redis.hincrby(keys.STARTED_JOBS, job.name) > MAX_DEATHS:
                await _stop(services, job, f"Its process died {MAX_DEATHS} times.", outage=False)
                return
            with JOB_SECONDS.labels(job.kind).time(), allowance((job.repo_id, job.kind)):
                await wiring.kind_of(job).run(services, job, follow_up)
        except Busy:
            raise
        except Exception as error:
            foreseen = isinstance(error, (Failure, *REDIS_ERRORS))
            reason = (
                str(error) if isinstance(error, Failure) else f"{type(error).__name__}: {error}"
            )
            log.warning("job failed", reason=reason, exc_info=not foreseen)
            if not last and not isinstance(error, TooCostly):
                JOBS.labels(job.kind, "retried").inc()
                raise
            await _stop(services, job, reason, _is_outage(error))
        else:
            ending.hdel(keys.STOPPED_JOBS, job.name)
            JOBS.labels(job.kind, "done").inc()
            log.info("job done")
        finally:
            await ending.execute()


def _is_outage(error: Exception) -> bool:
    revoked_token = isinstance(error, ForgeError) and error.status == 401
    return revoked_token or isinstance(error, (ForgeUnavailable, WorkerLost, *REDIS_ERRORS))


async def _stop(services: Services, job: Job, reason: str, outage: bool) -> None:
    JOBS.labels(job.kind, "stopped").inc()
    log.error("job stopped", reason=reason)
    await note_stop(services.redis, job.name, reason, outage)
    if give_up := wiring.kind_of(job).give_up:
        try:
            await give_up(services, job)
        except ForgeError as error:
            log.warning("could not report the stopped job", reason=str(error))


class InlineJobs:
    """Runs jobs and all that follows from them in this process, for a command that waits."""

    AT_ONCE = 3

    def __init__(self, services: Services) -> None:
        self._services = services
        self._waiting: dict[Job, None] = {}
        self.failures: dict[Job, Failure] = {}

    async def add(self, jobs: Iterable[Job]) -> None:
        self._waiting.update(dict.fromkeys(jobs))

    async def run(self) -> None:
        while self._waiting:
            await asyncio.gather(*(self._work() for _ in range(self.AT_ONCE)))

    async def _work(self) -> None:
        while self._waiting:
            job = next(iter(self._waiting))
            del self._waiting[job]
            try:
                async with self._services.lock(job.name):
                    await wiring.kind_of(job).run(self._services, job, self.add)
                await clear_stop(self._services.redis, job.name)
            except Failure as failure:
                self.failures[job] = failure
            except Busy as busy:
                await asyncio.sleep(busy.seconds)
                await self.add([job])
