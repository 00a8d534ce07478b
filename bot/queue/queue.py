"""The durable queue, on pydocket."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Annotated, Any

import structlog
from docket import ConcurrencyLimit, Docket, ExponentialRetry, Retry
from docket.execution import TaskCall
from redis.exceptions import RedisError

from bot.queue.backlog import hold_back
from bot.queue.runner import attempt
from bot.queue.wiring import AT_ONCE, Job, wiring
from bot.services import Services
from bot.store import keys
from bot.store.connection import TIMEOUT_SECONDS
from bot.store.locks import Busy
from bot.store.ownership import served_orgs

DRAINED_DELAY_SECONDS = 0.2
BUNDLE_FROM = 4
BURST_GAP_SECONDS = 0.2
BURST_WAIT_SECONDS = 3
CHUNK = 200

# A lane's first argument says who shares its slots.
_Quick = Annotated[str, ConcurrencyLimit(AT_ONCE["quick"])]
_Slow = Annotated[str, ConcurrencyLimit(AT_ONCE["slow"])]
_Model = Annotated[str, ConcurrencyLimit(AT_ONCE["model"])]
_Review = Annotated[str, ConcurrencyLimit(AT_ONCE["review"])]


class Queue:
    def __init__(self, services: Services, docket: Docket) -> None:
        self.docket = docket
        self._services = services
        self._deadlines: set[asyncio.Timeout] = set()
        self._drain_by: float | None = None
        self._burst_until = 0.0
        again = ExponentialRetry(services.settings.job_attempts)

        # These names and arguments are stored in Redis, so later releases must keep them.
        async def quick_job(quick: _Quick, name: str, delivery: str, retry: Retry = again) -> None:
            await self._run(Job.named(name), delivery, retry)

        async def slow_job(slow: _Slow, name: str, delivery: str, retry: Retry = again) -> None:
            await self._run(Job.named(name), delivery, retry)

        async def model_job(model: _Model, name: str, delivery: str, retry: Retry = again) -> None:
            await self._run(Job.named(name), delivery, retry)

        async def review_job(
            review: _Review, name: str, delivery: str, retry: Retry = again
        ) -> None:
            await self._run(Job.named(name), delivery, retry)

        async def bundle(deliveries: dict[str, str], retry: Retry = again) -> None:
            await self._wait_out_burst()
            await self._put({Job.named(name): delivery for name, delivery in deliveries.items()})

        self._bundle = bundle
        lanes = (quick_job, slow_job, model_job, review_job)
        self._lanes: dict[str, Any] = {task.__name__: task for task in lanes}
        for task in (*lanes, bundle):
            docket.register(task)

    async def put(self, jobs: Iterable[Job], delivery: str = "") -> None:
        await self._put(dict.fromkeys(await hold_back(self._services.redis, jobs), delivery))

    async def put_delivered(self, deliveries: Mapping[Job, str]) -> None:
        """Queue the jobs of simultaneous deliveries; many go as one task that a worker unpacks."""
        if len(deliveries) < BUNDLE_FROM:
            await self._put(deliveries)
            return
        self._burst_until = time.monotonic() + BURST_GAP_SECONDS
        named = {job.name: delivery for job, delivery in deliveries.items()}
        await _write(partial(self.docket.add(self._bundle), named))

    async def oldest_age(self) -> float:
        """Seconds for which the oldest due job has been waiting or running."""
        redis = self._services.redis
        parked: Any = await redis.zrange(self.docket.waiter_index_key, 0, -1)
        ages = [0.0]
        for stream in (self.docket.stream_key, *parked):
            async with self.docket.redis() as undecoded:
                entries: Any = await undecoded.xrange(stream, count=1)
            ages += [time.time() - int(entry_id.split(b"-")[0]) / 1000 for entry_id, _ in entries]
        return max(ages)

    def drain_within(self, seconds: float) -> None:
        """Jobs that still run after this long are cut short and queued again."""
        if self._drain_by is None:
            self._drain_by = asyncio.get_running_loop().time() + seconds
            for deadline in self._deadlines:
                deadline.reschedule(self._drain_by)

    async def _wait_out_burst(self) -> None:
        """Answering deliveries comes first: a job can wait a moment, and the forge does not."""
        latest = time.monotonic() + BURST_WAIT_SECONDS
        while (pause := min(self._burst_until, latest) - time.monotonic()) > 0:
            await asyncio.sleep(pause)

    async def _put(self, deliveries: Mapping[Job, str], delay: timedelta = timedelta()) -> None:
        when = datetime.now(UTC) + delay
        calls = [self._call(job, delivery, when) for job, delivery in deliveries.items()]
        for start in range(0, len(calls), CHUNK):
            await _write(partial(self._schedule, calls[start : start + CHUNK]))

    async def _schedule(self, calls: list[TaskCall]) -> None:
        # pydocket's `add` would drop a job whose twin is running.
        for execution in await self.docket.replace_many(calls):
            if execution.schedule_exception:
                raise execution.schedule_exception

    def _call(self, job: Job, delivery: str, when: datetime) -> TaskCall:
        lane = wiring.kind_of(job).lane
        shared_by = "all" if lane in ("model", "review") else job.org
        if lane == "quick" and job.number:
            # Anyone can open pull requests, so those of a repository wait only for one another.
            shared_by = f"{job.org}/{job.repo_id}"
        call = self.docket.call(self._lanes[f"{lane}_job"], when, key=job.name)
        return call(shared_by, job.name, delivery)

    async def _leave_to_its_bot(self, job: Job) -> None:
        """While replicas restart to add an organisation, the earlier ones put its jobs back."""
        services = self._services
        if not services.settings.serves(job.org) and job.org in await served_orgs(services.redis):
            raise Busy(job.org)

    async def _run(self, job: Job, delivery: str, retry: Retry) -> None:
        follow_up = partial(self.put, delivery=delivery)
        fields = {"job": job.name, "repository": job.repo_id or None, "delivery": delivery or None}
        deadline = asyncio.timeout_at(self._drain_by)
        with structlog.contextvars.bound_contextvars(**fields):
            try:
                async with deadline:
                    self._deadlines.add(deadline)
                    await self._leave_to_its_bot(job)
                    await attempt(self._services, job, follow_up, retry.attempt == retry.attempts)
            except (Busy, TimeoutError) as error:
                if isinstance(error, TimeoutError) and not deadline.expired():
                    raise
                seconds = error.seconds if isinstance(error, Busy) else DRAINED_DELAY_SECONDS
                await self._put({job: delivery}, timedelta(seconds=seconds))
            finally:
                self._deadlines.discard(deadline)


async def _write(write: Callable[[], Awaitable[object]]) -> None:
    """Add what pydocket's connections lack: a time limit, and a second try after a failover."""
    async with asyncio.timeout(TIMEOUT_SECONDS):
        try:
            await write()
        except RedisError:
            await write()


@asynccontextmanager
async def open_queue(services: Services) -> AsyncIterator[Queue]:
    async with Docket(keys.QUEUE, services.redis_url) as docket:
        yield Queue(services, docket)
